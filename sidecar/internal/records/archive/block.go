package archive

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// These say how far a block reads ahead.
const (
	blockBytes = 16 << 10 // of whole buckets from a pack
	blockJobs  = 32       // that are loose
	blockFiles = 256      // of jobs other than the one that was asked for
)

// block has all the summaries of one kind for one owner's jobs from First to Last.
type block struct {
	First, Last uint32
	Series      []byte
	Failure     string                       `json:",omitempty"` // why none can be read
	Failures    map[uint32]map[string]string `json:",omitempty"` // by job and step, or "" for all of its steps
}

func (b *block) covers(job uint32) bool { return b.First <= job && job <= b.Last }

func (b *block) fail(job uint32, step string, err error) {
	if b.Failures == nil {
		b.Failures = map[uint32]map[string]string{}
	}
	if b.Failures[job] == nil {
		b.Failures[job] = map[string]string{}
	}
	b.Failures[job][step] = publicText(err)
}

func lastJobOf(bucket uint32) uint32 {
	return uint32(min((uint64(bucket)+1)*jobsInBucket-1, math.MaxUint32))
}

// blockReader makes the block that has a job.
type blockReader struct {
	*reader
	block
	folder   string // the owner's
	kind     summaryKind
	loose    map[recordKey]bool
	send     func(answer) error
	lastSent time.Time
}

// recordKey is what the name of a record's file is made of.
type recordKey struct {
	job  uint32
	name string
}

// readBlock sends a block. It is the last that counts: those before only show that the archive still answers.
func (r *reader) readBlock(owner string, job uint32, kind summaryKind, send func(answer) error) error {
	secret, err := r.secret(owner)
	if err != nil {
		return err
	}
	b := blockReader{reader: r, kind: kind, send: send, lastSent: time.Now(), loose: map[recordKey]bool{}}
	b.folder = filepath.Join(r.dir, recordsDir, secret)
	if secret == "" {
		b.Last = math.MaxUint32
	} else {
		b.Failure = publicText(b.read(job))
	}
	return send(answer{Block: &b.block})
}

func (b *blockReader) keepAlive() {
	if time.Since(b.lastSent) > answerLimit/50 {
		_ = b.send(answer{Block: &block{}}) // the last will fail too
		b.lastSent = time.Now()
	}
}

func (b *blockReader) read(job uint32) error {
	bucket := bucketOf(job)
	b.First, b.Last = bucket*jobsInBucket, lastJobOf(bucket)
	jobs, err := numberedIn(filepath.Join(b.folder, fmt.Sprint(bucket)))
	if ignoreGone(err) != nil {
		return err
	}
	if len(jobs) > 0 {
		b.readLoose(jobs, job)
		return withPack(b.folder, bucket, func(p *pack) error { return b.mergePacked(p, bucket) })
	}
	looseBuckets, err := numberedIn(b.folder)
	if ignoreHidden(err) != nil {
		return err
	}
	return withPack(b.folder, bucket, func(p *pack) error { return b.readPacked(p, bucket, looseBuckets) })
}

// numberedIn lists, in order, the buckets in an owner's folder or the jobs in a bucket.
func numberedIn(dir string) (numbers []uint32, err error) {
	names, err := namesIn(dir)
	for _, name := range names {
		number, ok := parseID(name)
		if ok {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

func namesIn(dir string) ([]string, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	return folder.Readdirnames(0)
}

// readPacked reads from a bucket on, and stops before one that has a folder.
func (b *blockReader) readPacked(p *pack, bucket uint32, looseBuckets []uint32) (err error) {
	b.Last = lastJobOf(bucket)
	b.Series, err = b.packedSeries(p, bucket)
	enough := min(blockBytes, cachedBytes/2/len(b.secrets)) // so that the client can keep a block for each owner
	for next := bucket + 1; err == nil && packOf(next) == packOf(bucket) && len(b.Series) < enough; next++ {
		_, isLoose := slices.BinarySearch(looseBuckets, next)
		if isLoose {
			break
		}
		series, nextErr := b.packedSeries(p, next)
		if nextErr != nil {
			break // it is reported if that bucket is asked for
		}
		b.Series = append(b.Series, series...)
		b.Last = lastJobOf(next)
	}
	return err
}

// packedSeries gives the summaries of a pack's bucket.
func (b *blockReader) packedSeries(p *pack, bucket uint32) (series []byte, err error) {
	if p.member(bucket, b.kind.member()) != nil {
		return p.read(bucket, b.kind.member())
	}
	files, err := p.files(bucket)
	records := recordReader{pack: p}
	for _, file := range files {
		if !b.kind.has(file.name) {
			continue
		}
		_, record, err := records.readForSummary(file)
		if err != nil {
			return nil, err
		}
		series = appendSummary(series, file.job, stepOfFile(file.name), record, b.kind.Curves)
		b.keepAlive()
	}
	return series, err
}

// readLoose reads some of a bucket's jobs around the one that is wanted, and narrows the block to those.
func (b *blockReader) readLoose(jobs []uint32, wanted uint32) {
	at, _ := slices.BinarySearch(jobs, wanted)
	first := at - at%blockJobs
	end := min(first+blockJobs, len(jobs))
	if first > 0 {
		b.First = jobs[first-1] + 1
	}
	if end < len(jobs) {
		b.Last = jobs[end-1]
	}
	for i := at; i < end; i++ {
		if !b.readLooseJob(jobs[i], jobs[i] == wanted) {
			b.Last = jobs[i] - 1
			break
		}
	}
	for i := at - 1; i >= first; i-- {
		if !b.readLooseJob(jobs[i], false) {
			b.First = jobs[i] + 1
			break
		}
	}
}

// readLooseJob reports whether it read the job. Unless the job is needed, it does not if the block would be too large.
func (b *blockReader) readLooseJob(job uint32, needed bool) bool {
	jobDir := filepath.Join(b.folder, jobPath(api.JobName{ID: job}))
	var s search
	if !b.kind.Steps {
		s.Steps = api.Steps{api.JobItself}
	}
	files, err := b.files(jobDir, s)
	files = slices.DeleteFunc(files, func(file string) bool { return !b.kind.has(file) })
	if !needed && len(b.loose)+len(files) > blockFiles {
		return false
	}
	if ignoreGone(err) != nil {
		b.fail(job, "", err)
	}
	for _, file := range files {
		var record *api.Usage
		content, err := os.ReadFile(filepath.Join(jobDir, file))
		if err == nil {
			record, err = decodeForSummary(content)
		}
		if err == nil {
			b.Series = appendSummary(b.Series, job, stepOfFile(file), record, b.kind.Curves)
			b.loose[recordKey{job, fileName(*record)}] = true
		} else if ignoreGone(err) != nil {
			b.fail(job, stepOfFile(file), fmt.Errorf("%s: %w", file, err))
		}
		b.keepAlive()
	}
	return true
}

// mergePacked adds the block's summaries from a pack, but for the records that are loose too.
func (b *blockReader) mergePacked(p *pack, bucket uint32) error {
	series, err := b.packedSeries(p, bucket)
	for err == nil && len(series) > 0 {
		var s summary
		s, series, err = cutSummary(series)
		if err != nil || !b.covers(s.job) {
			continue
		}
		var record api.Usage
		err = s.decode(&record)
		if !b.loose[recordKey{s.job, fileName(record)}] {
			b.Series = s.appendTo(b.Series)
		}
	}
	return err
}
