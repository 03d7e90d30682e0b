package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// publication is all that a node publishes at one time.
type publication struct {
	Node    api.NodeNow // with every job
	Records []api.Usage // of the running jobs and steps
	Latest  api.Mark
	Marks   []api.Mark // for the history, which may have them already
	First   bool       // of this sidecar
}

// publish replaces a node's files. Each part is tried even if another fails.
func (w *writer) publish(p publication) error {
	stem := stemOf(p.Node.NodeName)
	historyErr := w.addHistory(stem, p)
	jobsErr := w.publishJobs(stem, p)
	nodeErr := w.publishNode(stem, p)
	return cmp.Or(historyErr, jobsErr, nodeErr)
}

// addHistory first keeps the last sidecar's last mark, which says how far it got before it stopped or died.
func (w *writer) addHistory(stem string, p publication) error {
	marks := p.Marks
	if p.First {
		before, _ := readNodeFile(w.dir, stem) // without it, the history only has one mark less
		last, err := parseMark([]byte(before.Mark))
		if err == nil {
			marks = append(marks, last)
		}
	}
	return w.appendMarks(stem, marks)
}

func (w *writer) publishNode(stem string, p publication) error {
	public := nodeFile{NodeNow: p.Node, Mark: string(formatMark(p.Latest))}
	public.Jobs = nil
	return publishFile(w.path(nodesDir, stem+fileSuffix), public)
}

// publishJobs writes a file for each owner who has jobs on the node, and removes the others'. The admins' list says
// who may have a file, so it changes after the removals and before the writes.
func (w *writer) publishJobs(stem string, p publication) error {
	listPath := w.path(adminRunningDir, stem+fileSuffix)
	before, _ := readJobList(listPath) // without it, a file may stay until its owner's next job here, or a prune
	byOwner := jobsByOwner(p.Node.Jobs)
	for owner := range jobsByOwner(before.Jobs) {
		if byOwner[owner] != nil {
			continue
		}
		if err := w.removeRunning(owner, stem); err != nil {
			return err
		}
	}
	if len(byOwner) == 0 {
		return ignoreMissing(os.Remove(listPath))
	}
	if err := publishFile(listPath, jobList{p.Node.Freshness, p.Node.Jobs}); err != nil {
		return err
	}
	var failure error
	for _, jobs := range byOwner {
		err := w.publishRunning(stem, jobList{p.Node.Freshness, jobs}, p.Records)
		failure = cmp.Or(failure, err)
	}
	return failure
}

func jobsByOwner(jobs []api.JobNow) map[string][]api.JobNow {
	byOwner := map[string][]api.JobNow{}
	for _, job := range jobs {
		owner := ownerName(job.UID)
		byOwner[owner] = append(byOwner[owner], job)
	}
	return byOwner
}

func runningPath(dir, secret, stem string) string {
	return filepath.Join(dir, recordsDir, secret, runningDir, stem+linesSuffix)
}

func (w *writer) removeRunning(owner, stem string) error {
	secret, err := os.Readlink(w.path(usersDir, owner))
	if err == nil {
		err = os.Remove(runningPath(w.dir, secret, stem))
	}
	return ignoreMissing(err)
}

// publishRunning writes one owner's list, and then their share of the records.
func (w *writer) publishRunning(stem string, list jobList, records []api.Usage) error {
	uid := list.Jobs[0].UID
	secret, err := w.secret(uid)
	if err != nil {
		return err
	}
	lines := []any{list}
	for _, record := range records {
		if ownerName(record.UID) == ownerName(uid) {
			lines = append(lines, record)
		}
	}
	return publishFile(runningPath(w.dir, secret, stem), lines...)
}

// publishFile replaces a file with one that has each value on a line. It makes the file's folder if need be.
func publishFile(path string, values ...any) error {
	var content bytes.Buffer
	lines := json.NewEncoder(&content)
	for _, value := range values {
		if err := lines.Encode(value); err != nil {
			return err
		}
	}
	dir := filepath.Dir(path)
	if err := makeJobDir(dir); err != nil {
		return err
	}
	drafted, err := writeDraft(dir, content.Bytes(), 0o444)
	if err != nil {
		return err
	}
	return os.Rename(drafted, path)
}
