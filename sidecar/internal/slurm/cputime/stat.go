package cputime

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The fields of /proc/PID/stat, counted from the first after the command's name.
const (
	fieldState        = 0
	fieldParent       = 1
	fieldReapedFaults = 8
	fieldUser         = 11
	fieldSystem       = 12
	fieldReapedUser   = 13
	fieldReapedSystem = 14
	fieldStarted      = 19
)

// parseStat reads a process's stat file. It runs for each process of each step every second, and takes a tenth of the
// time that procfs does.
func parseStat(pid int, text string) (process, error) {
	afterName := text[strings.LastIndexByte(text, ')')+1:] // the name may hold anything
	var numbers [fieldStarted + 1]int64
	field := 0
	for word := range strings.FieldsSeq(afterName) {
		if field == fieldState && word == "X" { // its time has just been added to its parent's
			return process{}, errGone
		}
		if field != fieldState {
			number, err := strconv.ParseInt(word, 10, 64)
			if err != nil {
				return process{}, fmt.Errorf("the stat of process %d: %w", pid, err)
			}
			numbers[field] = number
		}
		if field == fieldStarted {
			return process{
				processID: processID{pid, uint64(numbers[fieldStarted])},
				parent:    int(numbers[fieldParent]),
				own:       time.Duration(numbers[fieldUser]+numbers[fieldSystem]) * tick,
				reaped:    time.Duration(numbers[fieldReapedUser]+numbers[fieldReapedSystem]) * tick,
				hasReaped: numbers[fieldReapedFaults] > 0,
			}, nil
		}
		field++
	}
	return process{}, fmt.Errorf("the stat of process %d is cut short", pid)
}
