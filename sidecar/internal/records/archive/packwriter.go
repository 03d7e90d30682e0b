package archive

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

const (
	// partBytes is about how much a reader must decompress to get at one record.
	partBytes = 256 << 10
	// leastToCompress is the size below which compressing a member saves too little.
	leastToCompress = 1024
)

// packWriter writes a pack, one bucket after another.
type packWriter struct {
	zip        *zip.Writer
	compressor *flate.Writer
	began      time.Time
	members    int

	// These are of the bucket that is being written.
	files     [][]string
	part      int
	lines     bytes.Buffer
	summaries map[summaryKind][]byte
}

func newPackWriter(out io.Writer) *packWriter {
	w := &packWriter{zip: zip.NewWriter(out), began: time.Now(), summaries: map[summaryKind][]byte{}}
	w.compressor, _ = flate.NewWriter(nil, flate.BestSpeed) // it fails only for a bad level
	w.zip.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) {
		w.compressor.Reset(out)
		return w.compressor, nil
	})
	return w
}

func (w *packWriter) put(bucket uint32, member string, content []byte) error {
	header := &zip.FileHeader{Name: memberName(bucket, member), Modified: w.began}
	if len(content) >= leastToCompress {
		header.Method = zip.Deflate
	}
	out, err := w.zip.CreateHeader(header)
	if err != nil {
		return err
	}
	w.members++
	_, err = out.Write(content)
	return err
}

func (w *packWriter) putRows(bucket uint32, member string, rows [][]string) error {
	if len(rows) == 0 {
		return nil
	}
	var content bytes.Buffer
	if err := csv.NewWriter(&content).WriteAll(rows); err != nil {
		return err
	}
	return w.put(bucket, member, content.Bytes())
}

func (w *packWriter) putPairs(bucket uint32, member string, pairs []pair) error {
	var rows [][]string
	for _, p := range pairs {
		rows = append(rows, []string{p.name, p.value})
	}
	return w.putRows(bucket, member, rows)
}

// copyBucket takes a bucket from another pack, as it is.
func (w *packWriter) copyBucket(from *pack, bucket uint32) error {
	for _, member := range from.members[bucket] {
		if err := w.zip.Copy(member); err != nil {
			return err
		}
		w.members++
	}
	return nil
}

// add writes a record, which is given both as its file's content and decoded. The content is kept, with any fields
// that this release does not know.
func (w *packWriter) add(job uint32, name string, content []byte, record *api.Usage) error {
	content = bytes.TrimSpace(content)
	if !bytes.ContainsRune(content, '\n') {
		w.lines.Write(content)
	} else if err := json.Compact(&w.lines, content); err != nil {
		return err
	}
	w.lines.WriteByte('\n')
	w.files = append(w.files, packedFile{job: job, name: name, span: spanOf(record), part: w.part}.row())
	for _, kind := range packedKinds {
		if kind.has(name) {
			w.summaries[kind] = appendSummary(w.summaries[kind], job, stepOfFile(name), record, kind.Curves)
		}
	}
	if w.lines.Len() < partBytes {
		return nil
	}
	return w.endPart(bucketOf(job))
}

func (w *packWriter) endPart(bucket uint32) error {
	if w.lines.Len() == 0 {
		return nil
	}
	err := w.put(bucket, fmt.Sprintf(recordsMember, w.part), w.lines.Bytes())
	w.lines.Reset()
	w.part++
	return err
}

// endBucket writes what finds the records that have been added.
func (w *packWriter) endBucket(bucket uint32, tasks []pair) error {
	partErr := w.endPart(bucket)
	filesErr := w.putRows(bucket, filesMember, w.files)
	tasksErr := w.putPairs(bucket, tasksMember, tasks)
	err := errors.Join(partErr, filesErr, tasksErr)
	for _, kind := range packedKinds {
		if err == nil && len(w.files) > 0 {
			err = w.put(bucket, kind.member(), w.summaries[kind])
		}
		w.summaries[kind] = w.summaries[kind][:0]
	}
	w.files = nil
	w.part = 0
	return err
}

func spanOf(record *api.Usage) span {
	s := span{record.Start.Unix(), max(record.Start.Unix(), record.End.Unix())}
	if !record.JobStart.IsZero() {
		s.start = min(s.start, record.JobStart.Unix())
	}
	return s
}
