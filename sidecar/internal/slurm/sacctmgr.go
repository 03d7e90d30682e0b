package slurm

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

const sacctmgrTimeout = 30 * time.Second

// KnownNames asks sacctmgr which of the names Slurm's database has or once had, as far as this user may see them. The
// entity says what they are names of: "account", "user" or "cluster".
func KnownNames(entity string, names []string) ([]string, error) {
	return sacctmgrShow(entity, "withdeleted", "names="+strings.Join(names, ","), "format="+entity)
}

// ClusterAccount is an account on one cluster. Each cluster has its own tree of them.
type ClusterAccount struct{ Cluster, Account string }

// AccountParents gives the parent of each account that Slurm's database has or once had, as far as this user may see.
func AccountParents() (map[ClusterAccount]string, error) {
	const format = "format=cluster,account,parentname,user"
	deletedToo, err := sacctmgrShow("associations", "withdeleted", format)
	if err != nil {
		return nil, err
	}
	present, err := sacctmgrShow("associations", format)
	if err != nil {
		return nil, err
	}
	return parseParents(append(deletedToo, present...)), nil
}

// parseParents reads lines of CLUSTER|ACCOUNT|PARENT|USER. A later line overrules an earlier one.
func parseParents(lines []string) map[ClusterAccount]string {
	parents := map[ClusterAccount]string{}
	for _, line := range lines {
		fields := strings.Split(line, "|")
		if len(fields) == 4 && fields[2] != "" && fields[3] == "" {
			parents[ClusterAccount{fields[0], fields[1]}] = fields[2]
		}
	}
	return parents
}

func sacctmgrShow(words ...string) (lines []string, err error) {
	ctx, stop := context.WithTimeout(context.Background(), sacctmgrTimeout)
	defer stop()
	args := append([]string{"--noheader", "--parsable2", "show"}, words...)
	output, err := exec.CommandContext(ctx, "sacctmgr", args...).Output()
	if err != nil {
		return nil, fmt.Errorf("sacctmgr failed: %w", err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n"), nil
}
