package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// A month of a node's history is a CSV file with a mark on each line, in order of time. The figures are totals since
// the node's ledger began, so a mark that is lost loses no energy.
const (
	marksSuffix = ".csv"
	monthLayout = "2006-01" // in UTC
	marksHeader = "unix_ms,gpu_sensors,gpu_measured_ms,gpu_millijoules,gpu_job_millijoules," +
		"host_parts,host_measured_ms,host_millijoules,host_job_millijoules"
	millijoule = units.Joule / 1000

	// markBlock is the bytes that are read to find one mark. It holds many lines.
	markBlock = 4096
)

// markBits bound each field, so that no difference of two overflows in the units of an api.Mark.
var markBits = [...]int{44, 16, 43, 53, 53, 16, 43, 53, 53}

var errBadMark = errors.New("a line is damaged")

func formatMark(m api.Mark) []byte {
	line := strconv.AppendInt(nil, m.Time.UnixMilli(), 10)
	for _, b := range []api.Booked{m.GPUs, m.Host} {
		line = fmt.Appendf(line, ",%d,%d", b.Sensors, b.Measured.Milliseconds())
		line = fmt.Appendf(line, ",%d,%d", b.Total/millijoule, b.Jobs/millijoule)
	}
	return line
}

// parseMark reads a line without its end.
func parseMark(line []byte) (api.Mark, error) {
	var numbers [len(markBits)]int64
	for i, bits := range markBits {
		field, rest, hasMore := bytes.Cut(line, []byte(","))
		number, err := strconv.ParseInt(string(field), 10, bits)
		isLast := i == len(markBits)-1
		if err != nil || hasMore == isLast {
			return api.Mark{}, errBadMark
		}
		numbers[i] = number
		line = rest
	}
	booked := func(n []int64) api.Booked {
		return api.Booked{
			Sensors: int(n[0]), Measured: time.Duration(n[1]) * time.Millisecond,
			Total: units.Energy(n[2]) * millijoule, Jobs: units.Energy(n[3]) * millijoule,
		}
	}
	return api.Mark{Time: time.UnixMilli(numbers[0]).UTC(), GPUs: booked(numbers[1:]), Host: booked(numbers[5:])}, nil
}

func monthOf(t time.Time) string { return t.UTC().Format(monthLayout) }

// appendMarks adds those marks to a node's history that are later than what their month has.
func (w *writer) appendMarks(stem string, marks []api.Mark) error {
	slices.SortFunc(marks, func(a, b api.Mark) int { return a.Time.Compare(b.Time) })
	for len(marks) > 0 {
		month := monthOf(marks[0].Time)
		count := sort.Search(len(marks), func(i int) bool { return monthOf(marks[i].Time) != month })
		for _, dir := range []string{w.path(historyDir), w.path(historyDir, month)} {
			if err := makeJobDir(dir); err != nil {
				return err
			}
		}
		file, err := os.OpenFile(w.path(historyDir, month, stem+marksSuffix), os.O_RDWR|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		appendErr := appendToMonth(file, marks[:count])
		if err := errors.Join(appendErr, file.Close()); err != nil {
			return err
		}
		marks = marks[count:]
	}
	return nil
}

// appendToMonth writes over a line that a crash has left unfinished.
func appendToMonth(file *os.File, marks []api.Mark) error {
	end, last, err := endOfMarks(file)
	if err != nil {
		return err
	}
	var lines []byte
	if end == 0 {
		lines = []byte(marksHeader + "\n")
	}
	for _, mark := range marks {
		if mark.Time.Truncate(time.Millisecond).After(last) {
			lines = append(lines, formatMark(mark)...)
			lines = append(lines, '\n')
			last = mark.Time
		}
	}
	chmodErr := file.Chmod(0o644) // whatever the umask
	truncateErr := file.Truncate(end)
	_, writeErr := file.WriteAt(lines, end)
	syncErr := file.Sync()
	return errors.Join(chmodErr, truncateErr, writeErr, syncErr)
}

// endOfMarks gives the offset after the last whole line, and the time of the last mark.
func endOfMarks(file *os.File) (end int64, last time.Time, _ error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, last, err
	}
	offset := max(0, size-markBlock)
	tail, err := io.ReadAll(io.NewSectionReader(file, offset, markBlock))
	whole := tail[:bytes.LastIndexByte(tail, '\n')+1]
	_ = scanMarks(bytes.NewReader(whole), 0, func(mark api.Mark) bool { // a damaged line must not stop later ones
		last = mark.Time
		return true
	})
	return offset + int64(len(whole)), last, err
}

// readMarks gives a month's marks in a period, with the one before and the one after, and perhaps a few more before.
// It passes over a damaged line, and reports it.
func readMarks(path string, period api.Span) (marks []api.Mark, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	later := sort.Search(int(info.Size()/markBlock), func(block int) bool {
		beginsEarlier := false
		_ = scanMarks(file, block, func(first api.Mark) bool { // the scan below reports what matters
			beginsEarlier = first.Time.Before(period.Start)
			return false
		})
		return !beginsEarlier
	})
	err = scanMarks(file, max(0, later-1), func(mark api.Mark) bool {
		marks = append(marks, mark)
		return mark.Time.Before(period.End)
	})
	if err != nil {
		err = fmt.Errorf("%s/%s: %w", filepath.Base(filepath.Dir(path)), filepath.Base(path), err)
	}
	return marks, err
}

// scanMarks hands over the marks from a block on, while more are wanted.
func scanMarks(file io.ReaderAt, block int, take func(api.Mark) (more bool)) (damage error) {
	lines := bufio.NewReaderSize(io.NewSectionReader(file, int64(block)*markBlock, 1<<62), markBlock)
	// The first line is the header, or the end of one from the block before.
	for skip := true; ; skip = false {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) { // a line with no end is still being written
			return damage
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if skip {
			continue
		}
		mark, err := parseMark(bytes.TrimSpace(line))
		if err != nil {
			damage = err
		} else if !take(mark) {
			return damage
		}
	}
}
