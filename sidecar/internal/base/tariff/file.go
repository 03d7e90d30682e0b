package tariff

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf16"
)

// The limits of a file. Ten years of quarter-hours are 350,640 rows.
const (
	maxBytes = 64 << 20
	maxLines = 1_000_000
	maxLine  = 4096
)

// request is a file, and what is wanted from it.
type request struct {
	quantity               Quantity
	path, column, currency string
}

func requestOf(q Quantity, p Period) request {
	if q == Carbon {
		return request{quantity: q, path: p.CarbonFile, column: p.CarbonColumn}
	}
	return request{quantity: q, path: p.PriceFile, currency: p.Currency}
}

var currencySigns = strings.NewReplacer("€", "EUR", "£", "GBP")

func sameCurrency(a, b string) bool {
	return strings.EqualFold(currencySigns.Replace(a), currencySigns.Replace(b))
}

func readFile(want request) (*series, error) {
	// Without O_NONBLOCK, opening a pipe would wait for its writer.
	file, err := os.OpenFile(want.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("the file of the %s: %w", want.quantity.Noun(), err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", want.path)
	case info.Size() > maxBytes:
		return nil, fmt.Errorf("%s: larger than %d MiB", want.path, maxBytes>>20)
	}
	content := make([]byte, info.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, fmt.Errorf("%s: %w", want.path, err)
	}
	s, err := parse(content, want)
	mistake, hasLine := errors.AsType[lineError](err)
	if hasLine {
		return nil, fmt.Errorf("%s:%d: %w", want.path, mistake.line, mistake.error)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", want.path, err)
	}
	return s, nil
}

func parse(content []byte, want request) (*series, error) {
	reader, err := newReader(content)
	if err != nil {
		return nil, err
	}
	var form *layout
	var rows []row
	for {
		cells, line, err := nextCells(reader)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if form == nil {
			form, err = layoutOf(withoutEmptyEnd(cells, 2), want)
			if err != nil {
				return nil, lineError{line, err}
			}
			form.decimalComma = reader.Comma != ','
		}
		cells = withoutEmptyEnd(cells, form.width)
		if form.isHeader(cells) { // files that were joined have several
			continue
		}
		r, err := form.parseRow(cells)
		if err != nil {
			return nil, lineError{line, err}
		}
		r.line = line
		if r.end != skipped {
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("it has no rows")
	}
	s, err := form.series(rows)
	switch {
	case err != nil:
		return nil, err
	case len(s.rows) == 0:
		return nil, errors.New("none of its rows has a value")
	case s.currency != "" && want.currency != "" && !sameCurrency(s.currency, want.currency):
		return nil, fmt.Errorf("its prices are in %.40s, but the currency is set to %s", s.currency, want.currency)
	}
	return s, nil
}

const byteOrderMark = "\ufeff"

// newReader takes a file as a browser or a spreadsheet saves it.
func newReader(content []byte) (*csv.Reader, error) {
	content = bytes.ReplaceAll(asUTF8(content), []byte(byteOrderMark), nil)
	if !bytes.ContainsRune(content, '\n') {
		content = bytes.ReplaceAll(content, []byte("\r"), []byte("\n"))
	}
	reader := csv.NewReader(bytes.NewReader(content))
	reader.Comment = '#'
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	var first []byte
	number := 0
	for line := range bytes.Lines(content) {
		number++
		if number > maxLines {
			return nil, fmt.Errorf("it has more than %d lines", maxLines)
		}
		if len(line) > maxLine || bytes.IndexByte(line, 0) >= 0 {
			return nil, lineError{number, fmt.Errorf("not a line of CSV text of up to %d bytes", maxLine)}
		}
		if len(first) == 0 && line[0] != '#' {
			first = bytes.TrimSpace(line)
		}
	}
	switch {
	case bytes.ContainsRune(first, ';'):
		reader.Comma = ';'
	case bytes.ContainsRune(first, '\t') && !bytes.Contains(first, []byte(",\t")):
		reader.Comma = '\t'
	}
	reader.TrimLeadingSpace = reader.Comma != '\t'
	return reader, nil
}

// asUTF8 converts text that is marked as UTF-16.
func asUTF8(content []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(content) < 2 || order.Uint16(content) != 0xfeff {
			continue
		}
		words := make([]uint16, len(content)/2)
		for i := range words {
			words[i] = order.Uint16(content[2*i:])
		}
		return []byte(string(utf16.Decode(words)))
	}
	return content
}

// withoutEmptyEnd drops the empty cells that a spreadsheet adds to a row, but keeps at least this many cells.
func withoutEmptyEnd(cells []string, keep int) []string {
	for len(cells) > keep && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// nextCells gives the next line that is not blank.
func nextCells(reader *csv.Reader) (cells []string, line int, err error) {
	for {
		cells, err = reader.Read()
		mistake, isMistake := errors.AsType[*csv.ParseError](err)
		if isMistake {
			return nil, 0, lineError{mistake.StartLine, mistake.Err}
		} else if err != nil {
			return nil, 0, err
		}
		blank := true
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
			blank = blank && cells[i] == ""
		}
		if !blank {
			line, _ = reader.FieldPos(0)
			return cells, line, nil
		}
	}
}
