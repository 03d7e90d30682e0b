package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
)

const maxRunFileBytes = 256 << 20

var jobOrStep = regexp.MustCompile(`^\s*[\d_+]+(\.([\d+]+|batch|extern|interactive))?\s*$`)

// namesFile reports whether an argument is a file of records. What can be a job or a step is never one.
func namesFile(argument string) bool {
	if jobOrStep.MatchString(argument) {
		return false
	}
	_, err := os.Stat(argument)
	return err == nil || strings.Contains(argument, "/") || strings.HasSuffix(argument, ".json")
}

// readRunFile reads what `run --json` or `show --json` wrote.
func readRunFile(path string) ([]render.Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	runs, err := decodeRuns(file)
	if err != nil {
		return nil, fmt.Errorf("%s is not what `stepwatt run --json` writes: %w", path, err)
	}
	return runs, nil
}

func decodeRuns(from io.Reader) ([]render.Run, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxRunFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxRunFileBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxRunFileBytes>>20)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	records := make([]api.Usage, 1)
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		err = json.Unmarshal(text, &records)
	} else {
		err = json.Unmarshal(text, &records[0])
	}
	if err != nil {
		return nil, err
	}
	if len(records) == 0 || slices.ContainsFunc(records, isNoRecord) {
		return nil, errors.New("it needs a record with a node, a start, an end that is no earlier, and sensors")
	}
	var runs []render.Run
	for _, run := range render.Join(records) {
		if len(run.Records) == 0 { // it was shown step by step
			runs = append(runs, run.Steps...)
		} else {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func isNoRecord(record api.Usage) bool {
	for _, sensor := range record.Sensors {
		if slices.ContainsFunc(sensor.Parts, func(part api.PartUsage) bool { return part.Part < 0 }) {
			return true
		}
	}
	endsTooSoon := !record.End.IsZero() && record.End.Before(record.Start)
	return record.Node == "" || record.Start.IsZero() || endsTooSoon || record.Sensors == nil
}
