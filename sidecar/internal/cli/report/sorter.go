package report

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// mostInMemory is how many lines a sorter keeps in memory. Any more wait in a file.
const mostInMemory = 5000

// sorter puts any number of lines in order, in little memory. Lines that compare equal keep their order.
type sorter struct {
	compare func(a, b *Line) int
	latest  []*Line
	file    *os.File // has the earlier lines, in batches that are each in order
	ends    []int64  // the offset after each batch
	err     error    // the first
}

func (s *sorter) add(line *Line) {
	if len(s.latest) == mostInMemory {
		s.spill()
	}
	s.latest = append(s.latest, line)
}

func (s *sorter) fail(err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("the rows cannot be kept in a temporary file: %w: set TMPDIR", err)
	}
}

func (s *sorter) spill() {
	if s.err == nil {
		s.fail(s.store())
	}
	clear(s.latest)
	s.latest = s.latest[:0]
}

func (s *sorter) store() (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp("", "stepwatt-report-")
		if err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // it goes when it is closed, however the command ends
	}
	slices.SortStableFunc(s.latest, s.compare)
	out := bufio.NewWriterSize(s.file, 64<<10)
	encoder := gob.NewEncoder(out)
	for _, line := range s.latest {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.ends = append(s.ends, end)
	return err
}

// drain hands over all the lines. It stops at the first that has been lost.
func (s *sorter) drain(take func(*Line)) {
	if s.file == nil && s.err == nil {
		slices.SortStableFunc(s.latest, s.compare)
		for _, line := range s.latest {
			take(line)
		}
		return
	}
	s.spill()
	if s.err == nil {
		s.fail(s.merge(take))
	}
}

// batch is a part of the file that is being read.
type batch struct {
	number  int
	decoder *gob.Decoder
	next    *Line
}

func (s *sorter) merge(take func(*Line)) error {
	var open []*batch // in the order of their next lines
	advance := func(b *batch) error {
		b.next = &Line{}
		err := b.decoder.Decode(b.next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		at, _ := slices.BinarySearchFunc(open, b, func(x, y *batch) int {
			return cmp.Or(s.compare(x.next, y.next), cmp.Compare(x.number, y.number))
		})
		open = slices.Insert(open, at, b)
		return err
	}
	var start int64
	for number, end := range s.ends {
		decoder := gob.NewDecoder(io.NewSectionReader(s.file, start, end-start))
		if err := advance(&batch{number: number, decoder: decoder}); err != nil {
			return err
		}
		start = end
	}
	for len(open) > 0 {
		first := open[0]
		open = slices.Delete(open, 0, 1)
		take(first.next)
		if err := advance(first); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
