package slurm

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// Row is one line of sacct's output: one run of a job, or one of its steps.
type Row struct {
	Job                                          uint32
	Step                                         string // "" for the job itself
	Label                                        string // sacct's JobID, such as 12_3
	UID                                          uint32
	User, Account, Partition, State, Nodes, Name string
	Start, End                                   time.Time // zero if it has not happened yet
	Elapsed                                      time.Duration
	GPUs                                         int // 0 also if Slurm does not track them
	NodeCount                                    int
	Joules                                       uint64
	Blank                                        bool // it has no figure for Joules, as for a run that was requeued
	Cluster, QOS                                 string
	Submit, Eligible                             time.Time // a requeue sets both anew
	Restarts                                     int       // 0 also if sacct is too old to have the field
	HasRestarts                                  bool      // sacct printed that field
}

// The positions of a row's fields, which are those of sacctFields and then newerFields.
const (
	fieldJobIDRaw = iota
	fieldJobID
	fieldUID
	fieldUser
	fieldAccount
	fieldPartition
	fieldState
	fieldStart
	fieldEnd
	fieldElapsedRaw
	fieldAllocTRES
	fieldConsumedEnergyRaw
	fieldNodeList
	fieldJobName
	fieldCluster
	fieldSubmit
	fieldEligible
	fieldQOS
	fieldRestarts

	maxFields = fieldRestarts + 1
	minFields = fieldJobName + 1 // any later field that a row lacks is taken to be blank
)

// maxCellBytes caps the text of one field.
const maxCellBytes = 1 << 20

// WholeStep takes the component off a heterogeneous step's name, such as 0+1. Records have only the step's number.
func WholeStep(step string) string {
	whole, component, _ := strings.Cut(step, "+")
	if _, err := strconv.ParseUint(component, 10, 32); err != nil {
		return step
	}
	return whole
}

// ReadRows reads the output of sacct --parsable, in which the delimiter follows every field, and calls take for each
// row. A job's name can hold newlines, so the output is split at delimiters and not into lines.
func ReadRows(output io.Reader, delimiter string, take func(Row) error) error {
	splitter := &cellSplitter{delimiter: []byte(delimiter)}
	cells := bufio.NewScanner(output)
	cells.Buffer(make([]byte, 64<<10), maxCellBytes)
	cells.Split(splitter.split)

	fields := make([]string, 0, maxFields)
	for cells.Scan() {
		fields = append(fields, cells.Text())
		// A newline after an earlier field does not end the row: it may be the start of the job's name.
		if len(fields) < minFields || !splitter.newlineFollows {
			continue
		}
		for len(fields) < maxFields {
			fields = append(fields, "")
		}
		row, err := parseRow(fields)
		if err != nil {
			return err
		}
		if err := take(row); err != nil {
			return err
		}
		fields = fields[:0]
	}
	if cells.Err() == nil && len(fields) > 0 {
		return errors.New("sacct's output stops in the middle of a row")
	}
	return cells.Err()
}

// cellSplitter cuts sacct's output at each delimiter. The newline that ends a row becomes the start of the next cell.
type cellSplitter struct {
	delimiter      []byte
	newlineFollows bool // after the delimiter of the last cell that was cut
}

// split is a bufio.SplitFunc. It waits for the byte after a delimiter, to see whether that is a newline.
func (s *cellSplitter) split(data []byte, atEOF bool) (advance int, cell []byte, err error) {
	cell, rest, found := bytes.Cut(data, s.delimiter)
	if found && (len(rest) > 0 || atEOF) {
		s.newlineFollows = bytes.HasPrefix(rest, []byte("\n"))
		return len(cell) + len(s.delimiter), cell, nil
	}
	if atEOF && len(bytes.TrimSpace(data)) > 0 {
		return 0, nil, fmt.Errorf("sacct printed %.80q", data)
	}
	return 0, nil, nil
}

// parseRow reads a row that has at least maxFields fields.
func parseRow(fields []string) (Row, error) {
	id := strings.TrimSpace(fields[fieldJobIDRaw]) // it starts with the newline of the row before
	jobID, step, _ := strings.Cut(id, ".")
	job, err := strconv.ParseUint(jobID, 10, 32)
	if err != nil {
		return Row{}, fmt.Errorf("sacct printed %.80q for a job id", fields[fieldJobIDRaw])
	}
	state, _, _ := strings.Cut(fields[fieldState], " ")         // as in "CANCELLED by 1000"
	seconds := min(parseNumber(fields[fieldElapsedRaw]), 1<<32) // capped so that it fits in a Duration
	nodes, gpus := parseTRES(fields[fieldAllocTRES])
	return Row{
		Job:         uint32(job),
		Step:        step,
		Label:       fields[fieldJobID],
		UID:         uint32(parseNumber(fields[fieldUID])),
		User:        fields[fieldUser],
		Account:     fields[fieldAccount],
		Partition:   fields[fieldPartition],
		State:       state,
		Nodes:       fields[fieldNodeList],
		Name:        fields[fieldJobName],
		Start:       parseTime(fields[fieldStart]),
		End:         parseTime(fields[fieldEnd]),
		Elapsed:     time.Duration(seconds) * time.Second,
		GPUs:        gpus,
		NodeCount:   nodes,
		Joules:      parseNumber(fields[fieldConsumedEnergyRaw]),
		Blank:       fields[fieldConsumedEnergyRaw] == "",
		Cluster:     fields[fieldCluster],
		QOS:         fields[fieldQOS],
		Submit:      parseTime(fields[fieldSubmit]),
		Eligible:    parseTime(fields[fieldEligible]),
		Restarts:    parseCount(fields[fieldRestarts]),
		HasRestarts: fields[fieldRestarts] != "",
	}, nil
}

// parseTRES counts the nodes and GPUs in a list such as "cpu=8,gres/gpu:a100=2,gres/gpu=2,node=1". A site may track
// GPUs in total, by type, or both.
func parseTRES(tres string) (nodes, gpus int) {
	var total, sumOfTypes int
	for item := range strings.SplitSeq(tres, ",") {
		name, count, _ := strings.Cut(item, "=")
		switch {
		case name == "node":
			nodes = parseCount(count)
		case name == "gres/gpu":
			total = parseCount(count)
		case strings.HasPrefix(name, "gres/gpu:"):
			sumOfTypes += parseCount(count)
		}
	}
	return nodes, max(total, sumOfTypes)
}

// parseNumber reads a whole number. A blank, or a word such as "Unknown", is 0.
func parseNumber(text string) uint64 {
	number, _ := strconv.ParseUint(text, 10, 64)
	return number
}

// parseCount is parseNumber with a cap, so that sums of counts cannot overflow.
func parseCount(text string) int { return int(min(parseNumber(text), 1<<20)) }

// parseTime reads seconds since 1970. It gives the zero time for anything else, and for an absurd number.
func parseTime(text string) time.Time {
	seconds := parseNumber(text)
	if seconds == 0 || seconds >= 1<<40 {
		return time.Time{}
	}
	return time.Unix(int64(seconds), 0)
}
