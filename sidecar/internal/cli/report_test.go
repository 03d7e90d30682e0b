package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// slurmCommands leaves nothing in PATH but these scripts.
func slurmCommands(t *testing.T, scripts map[string]string) {
	t.Helper()
	dir := t.TempDir()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
}

func TestReportWarnsOnlyOfNamesThatSlurmNeverHad(t *testing.T) {
	slurmCommands(t, map[string]string{
		"sacct": `case "$*" in *Restarts*) echo 'sacct: error: Invalid field requested: "Restarts"' >&2; exit 1;; esac`,
		"sacctmgr": `case "$*" in
			*"account withdeleted"*) echo deleted;;
			*"user withdeleted"*) echo root;;
			*) exit 1;;
		esac`,
	})
	var stdout, stderr strings.Builder
	args := strings.Fields("report --config /dev/null -A Deleted,typo -u 0,nobody,nobdy --cluster far -n")
	code := Run(args, &stdout, &stderr)
	want := `stepwatt: Slurm's database has no account "typo" that you may see: check its spelling
stepwatt: user "nobody" has no Slurm association and no jobs in this period that you may see
stepwatt: Slurm's database has no user "nobdy" that you may see: check its spelling
stepwatt: cluster "far" has no such jobs, and may not exist: sacctmgr failed: exit status 1
`
	if code != 0 || stdout.Len() > 0 || stderr.String() != want {
		t.Errorf("exit status %d, with %q and\n%s", code, &stdout, &stderr)
	}
}

func TestReportRefusesATimeForIDsThatItCannotUse(t *testing.T) {
	slurmCommands(t, nil)
	for args, want := range map[string]string{
		"--at 2026-01-01":         "--at needs -j",
		"--at 2026-01-01 -j 1 -D": "cannot go with -D",
		"--at never -j 1":         "--at: ",
	} {
		code, got := run(strings.Fields("report --config /dev/null " + args)...)
		if code == 0 || !strings.Contains(got, want) {
			t.Errorf("%s: exit status %d, with %q", args, code, got)
		}
	}
}

func TestReportNamesWhatIsWrongWithAChoice(t *testing.T) {
	slurmCommands(t, nil)
	for args, want := range map[string]string{
		"--by user,users":            `not "users"`,
		"--by job,user":              "job last",
		"--by user,step":             "steps overlap",
		"--sort idle":                "needs --waste",
		"--sort cost":                "needs a factor",
		"--sort=":                    "--sort must be one of",
		"--state done":               `not "done"`,
		"--month 2026-13":            "is no month",
		"--month 2026-01 -S 2026-01": "cannot go with -S",
		"--tree --by user":           "--tree needs -A",
		"--tree":                     "sacctmgr failed",
		"--waste":                    "needs the archive",
		"--methods -j 1.0":           "whole jobs",
	} {
		code, got := run(strings.Fields("report --config /dev/null " + args)...)
		if code == 0 || !strings.Contains(got, want) {
			t.Errorf("%s: exit status %d, with %q", args, code, got)
		}
	}
}

func TestReportRefusesDatesOfTheBasisThatDoNotAlternate(t *testing.T) {
	slurmCommands(t, nil)
	settings := filepath.Join(t.TempDir(), "stepwatt.toml")
	if err := os.WriteFile(settings, []byte("report.gpu_basis_since = 2026-06-01"), 0o600); err != nil {
		t.Fatal(err)
	}
	code, got := run("report", "--config", settings)
	if code == 0 || !strings.Contains(got, "give report.node_basis_since the date of the change before it") {
		t.Errorf("exit status %d, with %q", code, got)
	}
}
