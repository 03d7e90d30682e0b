// Package archive keeps a copy of every record in a directory that the nodes share.
//
// An Archiver writes it for one node, and a Client reads it. Access is controlled by owners and modes alone, so it
// works on any file system, and with root squashed. All of it but the keys belongs to a service user. Each user's
// records are in a folder with a secret name, which the user learns from their key:
//
//	keys/UID                          the user's own file, holding SECRET
//	records/SECRET/BUCKET/JOB/*.json  records/ cannot be listed
//	records/SECRET/BUCKET/JOB/index   finds a step among many
//	records/SECRET/BUCKET/TASK        a link from an array task's name to its job
//	records/SECRET/BUCKET/TASK.more/  links to other jobs that have had that name
//	records/SECRET/FIRST-LAST.zip     a pack: the records of those jobs that have left their folders
//	records/SECRET/running/NODE@CLUSTER.jsonl
//	                                  the user's running jobs on a node
//	admin/users/UID                   a link to SECRET, for the admins' group alone
//	admin/jobs/BUCKET/NAME.UID        whose each job is
//	admin/jobs/FIRST-LAST.zip         whose each packed job is
//	admin/running/NODE@CLUSTER.json   whose jobs run on a node
//	admin/lock                        held while the archive is packed or pruned
//	totals/NODE.json                  anonymous, for everyone
//	nodes/NODE@CLUSTER.json           a node's present, for everyone
//	history/YYYY-MM/NODE@CLUSTER.csv  its accounts at each quarter of an hour, for everyone
package archive

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	keysDir    = "keys"
	recordsDir = "records"
	adminDir   = "admin"
	usersDir   = adminDir + "/users"
	jobsDir    = adminDir + "/jobs"
	totalsDir  = "totals"
	nodesDir   = "nodes"
	historyDir = "history"
	runningDir = "running"

	fileSuffix = ".json"
	moreSuffix = ".more"

	jobsInBucket = 1000
	noOwner      = "unknown" // the owner of records that have no uid, as without the SPANK hooks
)

func ownerName(uid *uint32) string {
	if uid == nil {
		return noOwner
	}
	return strconv.FormatUint(uint64(*uid), 10)
}

func jobPath(name api.JobName) string {
	return filepath.Join(fmt.Sprint(name.ID/jobsInBucket), name.String())
}

// fileName is the same each time that a record is written.
func fileName(record api.Usage) string {
	step := cmp.Or(record.Step, api.JobItself)
	name := fmt.Sprintf("%s.%s.%d", step, url.PathEscape(record.Node), record.Start.UnixMicro())
	if record.Cluster != "" {
		name += "." + url.PathEscape(record.Cluster)
	}
	return name + fileSuffix
}

func stepOfFile(name string) string {
	step, _, _ := strings.Cut(name, ".")
	return step
}
