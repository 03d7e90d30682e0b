package report

import (
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/slurm"
)

// rootAccount is above every other in Slurm. The total stands for it, so its own jobs are like any top account's.
const rootAccount = "root"

// Tree says which accounts are within which.
type Tree struct {
	Parents map[slurm.ClusterAccount]string
	Named   []string // the accounts that were asked for, if any. Those above them are no part of the report.
}

// ancestry lists an account and those above it, from the top down.
func (t *Tree) ancestry(cluster, account string) []string {
	path := []string{account}
	for {
		parent := t.Parents[slurm.ClusterAccount{Cluster: cluster, Account: path[0]}]
		if parent == "" || slices.Contains(path, parent) {
			return path
		}
		path = slices.Insert(path, 0, parent)
	}
}

func (t *Tree) isNamed(account string) bool {
	return slices.ContainsFunc(t.Named, func(name string) bool {
		return strings.EqualFold(strings.TrimSpace(name), account)
	})
}

// pathOf lists the accounts that include a run, from the top down. With no tree, that is its own alone.
func (t *Tree) pathOf(run *slurm.Row) []string {
	if t == nil {
		return []string{run.Account}
	}
	path := t.ancestry(run.Cluster, run.Account)
	path = path[max(0, slices.IndexFunc(path, t.isNamed)):]
	if len(path) > 1 && path[0] == rootAccount {
		return path[1:]
	}
	return path
}

// Accounts lists the named accounts, and all those within them.
func (t *Tree) Accounts() []string {
	accounts := slices.Clone(t.Named)
	for child := range t.Parents {
		if slices.ContainsFunc(t.ancestry(child.Cluster, child.Account), t.isNamed) {
			accounts = append(accounts, child.Account)
		}
	}
	slices.Sort(accounts)
	return slices.Compact(accounts)
}
