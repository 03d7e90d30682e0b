package archive

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

var fillFlag = flag.String("fill", "", "what BenchmarkFill is to write, as JSON")

// filler adds copies of job 1 to an archive. Their owners and times agree with the rows of scripts/bench/packed.sh.
type filler struct {
	Settings
	Jobs, Users uint32
	Loose       uint32 // the last jobs, which are not packed
	Apart       int    // seconds from each job to the next

	originals []api.Usage // in the order of their files
}

// BenchmarkFill makes the archive for scripts/bench/packed.sh. It writes most jobs straight into packs, since a
// million jobs' files would take too long.
func BenchmarkFill(b *testing.B) {
	if *fillFlag == "" {
		b.Skip("it needs -fill")
	}
	var f filler
	must(0, json.Unmarshal([]byte(*fillFlag), &f))
	for _, path := range must(filepath.Glob(filepath.Join(f.Dir, "records/*/0/1/*.json"))) {
		_, record, err := readRecord(path)
		f.originals = append(f.originals, *must(record, err))
	}
	done := make(chan bool)
	parts := uint32(runtime.NumCPU())
	for part := range parts {
		go func() {
			runtime.LockOSThread() // for the writer's identity
			w := &writer{}
			must(0, w.prepare(f.Settings))
			for user := part; user < f.Users; user += parts {
				f.fillUser(w, user)
			}
			done <- true
		}()
	}
	for range parts {
		<-done
	}
	// Pruning nothing makes the admins' packs.
	outcome := must(Prune(f.Dir, Options{Warn: func(problem string) { b.Error(problem) }}))
	if outcome.Records > 0 {
		b.Errorf("%d records were pruned", outcome.Records)
	}
}

func (f *filler) copiesFor(job uint32) []api.Usage {
	earlier := -time.Duration(f.Apart) * time.Second * time.Duration(f.Jobs+100-job)
	records := slices.Clone(f.originals)
	for i := range records {
		r := &records[i]
		r.Job = job
		r.UID = new(10000 + job%f.Users)
		r.Start, r.End, r.JobStart = r.Start.Add(earlier), r.End.Add(earlier), r.JobStart.Add(earlier)
	}
	return records
}

func (f *filler) fillUser(w *writer, user uint32) {
	folder := w.path(recordsDir, must(w.secret(new(10000+user))))
	packs := map[uint32][]uint32{}
	for job := user; job <= f.Jobs; job += f.Users {
		switch {
		case job <= 1:
		case job <= f.Jobs-f.Loose:
			packs[job/jobsInPack] = append(packs[job/jobsInPack], job)
		default:
			for _, record := range f.copiesFor(job) {
				must(0, w.add(record))
			}
		}
	}
	for number, jobs := range packs {
		err := disk{}.replacePack(folder, &pack{name: packName(number)}, func(w *packWriter) error {
			f.writeJobs(w, jobs)
			return nil
		})
		if err != nil {
			panic(fmt.Sprint(folder, err))
		}
	}
}

func (f *filler) writeJobs(w *packWriter, jobs []uint32) {
	for i, job := range jobs {
		for _, record := range f.copiesFor(job) {
			must(0, w.add(job, fileName(record), must(json.Marshal(record)), &record))
		}
		if i+1 == len(jobs) || bucketOf(jobs[i+1]) != bucketOf(job) {
			must(0, w.endBucket(bucketOf(job), nil))
		}
	}
}
