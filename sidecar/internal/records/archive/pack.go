package archive

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// A pack is a zip file that stands for a hundred buckets, and lies beside their folders. It is never changed, only
// replaced. Whatever leaves a folder is in the pack first, so a reader that looks there last misses nothing.
const (
	packSuffix    = ".zip"
	bucketsInPack = 100
	jobsInPack    = bucketsInPack * jobsInBucket

	// These are the members that a pack has for each bucket, beside those of summaryKind.
	filesMember   = "files.csv"        // a row for each record, in the order of the records
	recordsMember = "records.%d.jsonl" // a line for each record
	tasksMember   = "tasks.csv"        // the name of an array's task, and a job that has had it
	ownersMember  = "owners.csv"       // in the admins' packs alone: the name of a job or a task, and its owner
)

func bucketOf(job uint32) uint32 { return job / jobsInBucket }

// packOf numbers the pack that has a bucket.
func packOf(bucket uint32) uint32 { return bucket / bucketsInPack }

// packName gives the first and the last id of a pack's jobs, as in "0-99999.zip".
func packName(number uint32) string {
	first := uint64(number) * jobsInPack
	return fmt.Sprintf("%d-%d%s", first, first+jobsInPack-1, packSuffix)
}

// packNumber is the reverse of packName.
func packNumber(name string) (number uint32, isPack bool) {
	text, _, _ := strings.Cut(name, "-")
	first, _ := parseID(text)
	return first / jobsInPack, name == packName(first/jobsInPack)
}

// parseID reads the name of a job's or a bucket's folder.
func parseID(name string) (id uint32, ok bool) {
	number, err := strconv.ParseUint(name, 10, 32)
	return uint32(number), err == nil && (name == "0" || name[0] != '0')
}

func memberName(bucket uint32, member string) string { return fmt.Sprint(bucket, "/", member) }

// pack is a pack that is open for reading. One that does not exist reads as empty.
type pack struct {
	name    string
	file    *os.File // nil if it does not exist
	members map[uint32][]*zip.File
}

func openPack(dir string, number uint32) (*pack, error) {
	// An NFS client remembers that a name was missing, or which file it led to, until the folder is opened again.
	folder, err := os.Open(dir)
	if err == nil {
		_ = folder.Close()
	}
	p := &pack{name: packName(number)}
	file, err := os.Open(filepath.Join(dir, p.name))
	if errors.Is(err, fs.ErrNotExist) {
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	p.file = file
	if err := p.list(); err != nil {
		p.close()
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	return p, nil
}

func (p *pack) list() error {
	info, err := p.file.Stat()
	if err != nil {
		return err
	}
	contents, err := zip.NewReader(p.file, info.Size())
	if err != nil {
		return err
	}
	p.members = map[uint32][]*zip.File{}
	for _, member := range contents.File {
		folder, _, _ := strings.Cut(member.Name, "/")
		bucket, ok := parseID(folder)
		if !ok {
			return fmt.Errorf("its member %.40q is in no bucket", member.Name)
		}
		p.members[bucket] = append(p.members[bucket], member)
	}
	return nil
}

func (p *pack) close() {
	if p.file != nil {
		_ = p.file.Close()
	}
}

// member gives nil if the pack has none of that name.
func (p *pack) member(bucket uint32, name string) *zip.File {
	members := p.members[bucket]
	if len(members) == 0 {
		return nil
	}
	name = memberName(bucket, name)
	at := slices.IndexFunc(members, func(member *zip.File) bool { return member.Name == name })
	if at < 0 {
		return nil
	}
	return members[at]
}

// read gives a member's content, once its checksum has been checked. A member that is missing is empty.
func (p *pack) read(bucket uint32, name string) ([]byte, error) {
	member := p.member(bucket, name)
	if member == nil {
		return nil, nil
	}
	content, err := member.Open()
	if err != nil {
		return nil, p.fault(bucket, name, err)
	}
	defer func() { _ = content.Close() }()
	var all bytes.Buffer
	all.Grow(int(min(member.UncompressedSize64, 2*partBytes)) + bytes.MinRead)
	if _, err := all.ReadFrom(content); err != nil {
		return nil, p.fault(bucket, name, err)
	}
	return all.Bytes(), nil
}

func (p *pack) fault(bucket uint32, member string, err error) error {
	return fmt.Errorf("%s: %s: %w", p.name, memberName(bucket, member), err)
}

// eachRow reads a member that is a table. The row is valid only during the call.
func (p *pack) eachRow(bucket uint32, name string, columns int, take func(row []string) error) error {
	content, err := p.read(bucket, name)
	if len(content) == 0 {
		return err
	}
	rows := csv.NewReader(bytes.NewReader(content))
	rows.FieldsPerRecord = columns
	rows.ReuseRecord = true
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = take(row)
		}
		if err != nil {
			return p.fault(bucket, name, err)
		}
	}
}

// span is the time of a record, in seconds since 1970. It begins when its job's run did, if that is known.
type span struct{ start, end int64 }

// packedFile is a record in a pack, under the name that its file had.
type packedFile struct {
	job  uint32
	name string
	span
	part, line int // which of the bucket's members has it, and where; both count from 0
}

func (f packedFile) row() []string {
	return []string{fmt.Sprint(f.job), f.name, fmt.Sprint(f.start), fmt.Sprint(f.end), fmt.Sprint(f.part)}
}

// files lists a bucket's records.
func (p *pack) files(bucket uint32) (files []packedFile, err error) {
	err = p.eachRow(bucket, filesMember, 5, func(row []string) error {
		job, jobErr := strconv.ParseUint(row[0], 10, 32)
		start, startErr := strconv.ParseInt(row[2], 10, 64)
		end, endErr := strconv.ParseInt(row[3], 10, 64)
		part, partErr := strconv.Atoi(row[4])
		file := packedFile{job: uint32(job), name: row[1], span: span{start, end}, part: part}
		if len(files) > 0 && files[len(files)-1].part == part {
			file.line = files[len(files)-1].line + 1
		}
		files = append(files, file)
		return errors.Join(jobErr, startErr, endErr, partErr)
	})
	if err != nil {
		return nil, err
	}
	return files, nil
}

// pair is a row of tasksMember or of ownersMember.
type pair struct{ name, value string }

func (p *pack) pairs(bucket uint32, member string) (pairs []pair, err error) {
	err = p.eachRow(bucket, member, 2, func(row []string) error {
		pairs = append(pairs, pair{row[0], row[1]})
		return nil
	})
	return pairs, err
}

// recordReader reads a pack's records. It is quickest if they are asked for in order.
type recordReader struct {
	pack   *pack
	bucket uint32
	part   int
	lines  [][]byte // of that part, or nil
}

func (r *recordReader) read(file packedFile) ([]byte, error) {
	bucket := bucketOf(file.job)
	if r.lines == nil || r.bucket != bucket || r.part != file.part {
		content, err := r.pack.read(bucket, fmt.Sprintf(recordsMember, file.part))
		if err != nil {
			return nil, err
		}
		*r = recordReader{r.pack, bucket, file.part, slices.Collect(bytes.Lines(content))}
	}
	if file.line >= len(r.lines) {
		return nil, r.pack.fault(bucket, fmt.Sprintf(recordsMember, file.part), io.ErrUnexpectedEOF)
	}
	return r.lines[file.line], nil
}

func (r *recordReader) readForSummary(file packedFile) ([]byte, *api.Usage, error) {
	content, err := r.read(file)
	if err != nil {
		return nil, nil, err
	}
	record, err := decodeForSummary(content)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %s: %w", r.pack.name, file.name, err)
	}
	return content, record, nil
}
