package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Running gives the records of a job and of its steps that had not ended when their nodes last published. Each has its
// age. It reads a file for each node on which this user may see a job, so Fleet and AllRunning are for many jobs.
func (c *Client) Running(name api.JobName) ([]api.Usage, error) {
	return c.runningRecords(nowTask{Running: &name})
}

// AllRunning is Running for every job that this user may see, without their steps, snapshots and phases.
func (c *Client) AllRunning() ([]api.Usage, error) {
	return c.runningRecords(nowTask{AllRunning: true})
}

func (c *Client) runningRecords(t nowTask) (records []api.Usage, _ error) {
	answers, err := c.askNow(t)
	for _, a := range answers {
		records = append(records, a.Records...)
	}
	return records, err
}

// jobOnNode is a job that a node lists.
type jobOnNode struct {
	api.JobNow
	stem string
}

func (r *reader) readRunning(name api.JobName, found func(nowAnswer)) error {
	var needs string
	if name.ArrayTask == "" {
		needs = fmt.Sprintf(`"job":%d,`, name.ID)
	}
	jobs, failure := r.runningJobs(needs, found)
	// Only some of its nodes may know an array's task by that name.
	ids := map[uint32]bool{name.ID: name.ArrayTask == ""}
	for _, job := range jobs {
		if job.Label == name.ArrayTask {
			ids[job.Job] = true
		}
	}
	jobs = slices.DeleteFunc(jobs, func(job jobOnNode) bool { return !ids[job.Job] })
	err := r.readRecordsOf(jobs, func(records []api.Usage) {
		found(nowAnswer{Records: slices.DeleteFunc(records, func(u api.Usage) bool { return !ids[u.Job] })})
	})
	return cmp.Or(failure, err)
}

func (r *reader) readAllRunning(found func(nowAnswer)) error {
	jobs, failure := r.runningJobs("", found)
	err := r.readRecordsOf(jobs, func(records []api.Usage) {
		records = slices.DeleteFunc(records, func(u api.Usage) bool { return u.Step != "" })
		for i := range records {
			records[i].Snapshot = nil
			records[i].Phases = nil
		}
		found(nowAnswer{Records: records})
	})
	return cmp.Or(failure, err)
}

// readRecordsOf reads each file that has one of these jobs. Such a file also has its owner's other jobs on that node.
func (r *reader) readRecordsOf(jobs []jobOnNode, take func([]api.Usage)) (failure error) {
	paths := map[string]bool{}
	for _, job := range jobs {
		secret, err := r.secret(ownerName(job.UID))
		failure = cmp.Or(failure, err)
		if secret != "" {
			paths[runningPath(r.dir, secret, job.stem)] = true
		}
	}
	err := r.forEachNode(slices.Collect(maps.Keys(paths)), func(path string) error {
		records, err := readRunningRecords(path)
		take(records)
		return ignoreGone(err)
	})
	return cmp.Or(failure, err)
}

// runningJobs lists those that this user may see, on the nodes whose lists have this text. That spares a search for
// one job from decoding the whole cluster's.
func (r *reader) runningJobs(needs string, found func(nowAnswer)) (jobs []jobOnNode, _ error) {
	lists, listErr := r.jobLists()
	var mu sync.Mutex
	readErr := r.forEachNode(slices.Collect(maps.Keys(lists)), func(stem string) error {
		var list jobList
		_, err := readPublished(lists[stem], func(file io.Reader) error {
			line, err := bufio.NewReader(file).ReadBytes('\n')
			if err == nil && !bytes.Contains(line, []byte(needs)) {
				return nil
			}
			if len(line) == 0 {
				return err
			}
			return json.Unmarshal(line, &list)
		})
		found(nowAnswer{})
		mu.Lock()
		defer mu.Unlock()
		for _, job := range list.Jobs {
			jobs = append(jobs, jobOnNode{job, stem})
		}
		return ignoreGone(err)
	})
	return jobs, cmp.Or(listErr, readErr)
}

// readRunningRecords reads an owner's file, and gives none of a damaged one.
func readRunningRecords(path string) (records []api.Usage, _ error) {
	var list jobList
	written, err := readPublished(path, func(file io.Reader) error {
		lines := json.NewDecoder(file)
		records = nil
		err := lines.Decode(&list)
		for err == nil && lines.More() {
			record := api.Usage{}
			err = lines.Decode(&record)
			record.Published = &list.Freshness
			records = append(records, record)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	list.SetAge(time.Since(written))
	return records, nil
}
