package cputime

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

func TestStatAgreesWithProcfsOnARealProcess(t *testing.T) {
	parent, _ := procfs.NewProc(os.Getppid())
	before, _ := parent.Stat()
	got, err := (&reading{Reader: New("/proc", "")}).process(parent.PID)
	after, _ := parent.Stat()
	own := func(stat procfs.ProcStat) time.Duration { return time.Duration(stat.UTime+stat.STime) * tick }
	same := got.parent == before.PPID && got.started == before.Starttime
	if err != nil || !same || got.own < own(before) || got.own > own(after) {
		t.Errorf("got %+v and %v, beside %+v", got, err, before)
	}
}

func FuzzStat(f *testing.F) {
	f.Add("a) R 1 (b", 30)
	f.Add("\n) X", 1000)
	f.Fuzz(func(t *testing.T, name string, length int) {
		want := process{processID: processID{7, 900}, parent: 3, own: 5 * tick, reaped: 8 * tick, hasReaped: true}
		line := strings.Replace(statLine(want), "a) R 1 (b", name, 1)
		got, err := parseStat(7, line)
		if got != want || err != nil {
			t.Errorf("%q gave %+v, %v", line, got, err)
		}
		_, err = parseStat(7, strings.Replace(statLine(want), ") S ", ") X ", 1))
		if !errors.Is(err, errGone) {
			t.Errorf("a dead process gave %v", err)
		}
		_, _ = parseStat(7, line[:max(0, min(length, len(line)))]) // must not panic
	})
}
