package compat

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// releasedState is a directory with a copy of the released state file.
func releasedState(t *testing.T) (dir string) {
	dir = t.TempDir()
	packed := must(os.ReadFile(fixture("state.db.gz")))
	content := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))))
	check(os.WriteFile(filepath.Join(dir, "state.db"), content, 0o600))
	return dir
}

// byStep has a job's own record under "".
func byStep(records []any) map[string]any {
	found := map[string]any{}
	for _, record := range records {
		step, _ := record.(map[string]any)["step"].(string)
		found[step] = record
	}
	return found
}

// archived has a job's records as the release wrote them out.
func archived(t *testing.T, job, count int) map[string]any {
	var records []any
	for _, path := range must(filepath.Glob(fixture(fmt.Sprintf("archive/records/*/0/%d/*.json", job)))) {
		records = append(records, decode(t, string(must(os.ReadFile(path)))))
	}
	if len(records) != count {
		t.Fatalf("job %d has %d files in the archive", job, len(records))
	}
	return byStep(records)
}

// storedRecords waits until so many of a job's are on disk.
func storedRecords(t *testing.T, s *sidecar, job string, count int) (records []any) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		records = answer(t, s.socket, "GET /v1/jobs/"+job).([]any)
		if len(records) >= count {
			return records
		}
		s.runUntil(s.now() + time.Second)
	}
	t.Fatalf("job %s has %d records, and not %d", job, len(records), count)
	return nil
}

func TestTheReleasedStateFileHasItsRecords(t *testing.T) {
	dir := releasedState(t)
	printed(t, "check-state", dir)
	s := startSidecar(t, dir, recordedBoot, lastRead+10*time.Second, runningStepds)
	stillHas(t, "job 1", archived(t, 1, 4), byStep(storedRecords(t, s, "1", 4)))
	stillHas(t, "job 2", archived(t, 2, 3), byStep(storedRecords(t, s, "2", 3)))
	stillHas(t, "task 1_3", archived(t, 1, 4)["batch"], byStep(storedRecords(t, s, "1_3", 1))["batch"])
}

func TestTheReleasedStateFilesStepsGoOn(t *testing.T) {
	s := startSidecar(t, releasedState(t), recordedBoot, lastRead+10*time.Second, runningStepds)
	s.runUntil(lastRead + 20*time.Second)

	// No plugin has called yet, so all of this is from the file.
	status := answer(t, s.socket, "GET /v1/status").(map[string]any)
	stillHas(t, "the store", decode(t, `{"records_stored": 7, "records_dropped": 0}`), status["store"])
	steps := byStep(status["steps"].([]any))
	for _, step := range runningSteps {
		stillHas(t, step.name, decode(t, `{"job": 3, "node": "n1", "uid": 2001, "user": "user1", "name": "long",
			"partition": "main",
			"sensors": [{"indexes": [0], "method": "counter", "gap_seconds": 0}]}`), steps[step.name])
		running, _ := steps[step.name].(map[string]any)
		near(t, step.name, running["joules"], step.joules+steadyWatts*20)
	}
	stillHas(t, "the GPUs' totals", decode(t, `[{"allocated": true}, {"job_joules": 1220.691355}, {"job_joules": 0}]`),
		status["gpus"])
	goesOn(t, s)
}

func TestTheReleasedStateFilesStepsAreClosedAfterAReboot(t *testing.T) {
	s := startSidecar(t, releasedState(t), "second-boot", time.Minute, nil)
	released := decode(t, string(must(os.ReadFile(fixture("interrupted.json")))))
	stillHas(t, "job 3", released, byStep(storedRecords(t, s, "3", 4)))
}

func TestShowReadsTheReleasedArchive(t *testing.T) {
	first, second := archived(t, 1, 4), archived(t, 2, 3)
	for name, released := range map[string]map[string]any{
		"1": first, "1_3": first, "2": second, "2.0": {"0": second["0"]},
	} {
		stillHas(t, name, released, byStep(decode(t, onLoginNode(t, "", "show --json "+name)).([]any)))
	}
}

func TestTheReleasedArchiveReadsTheSameOncePacked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "archive")
	check(exec.Command("cp", "-RP", fixture("archive"), dir).Run())
	config := tempFile(t, fmt.Sprintf("archive.dir = %q", dir))
	printed(t, "archive", "pack", "--older-than", "0", "--config", config)
	loose := must(filepath.Glob(dir + "/records/*/0"))
	if len(loose) > 0 {
		t.Fatalf("%s was not packed", loose)
	}
	for _, line := range []string{"show --json 1", "show --json 1_3", "show --explain 2", "show 2.0", "diff 1 2"} {
		args := append(strings.Fields(line), "--config", config, "--socket", filepath.Join(dir, "nothing"))
		got := printed(t, args...)
		if got != onLoginNode(t, "", line) {
			t.Errorf("%s now gives %s", line, got)
		}
	}
}
