package slurm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// sacctFields are the fields that every release knows. parseRow reads them in this order.
	sacctFields = "JobIDRaw,JobID,UID,User,Account,Partition,State,Start,End,ElapsedRaw,AllocTRES," +
		"ConsumedEnergyRaw,NodeList,JobName,Cluster,Submit,Eligible,QOS"
	// newerFields follow them. Older releases refuse these.
	newerFields = ",Restarts"
)

// ErrNoSacct means that the command is not there to be run.
var ErrNoSacct = errors.New("sacct is not in PATH: run this on a login node, or load Slurm's module")

// ErrTooWide means that slurmdbd refused the period, under its MaxQueryTimeRange. Its text is Slurm's.
var ErrTooWide = errors.New("Too wide of a date range in query") //nolint:staticcheck // as sacct spells it

var (
	errUnknownField = errors.New("sacct failed: it does not know a field")
	sacctIsOld      atomic.Bool // sacct has refused newerFields, so they are not asked for again
)

// SacctTime formats a time for one of Sacct's options, such as --starttime. Sacct runs the command in UTC.
func SacctTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05") }

// Sacct runs sacct with these options, and calls take for every run of each job, followed by that run's steps. It
// stops at the first error that take returns.
func Sacct(options []string, take func(Row) error) error {
	if !sacctIsOld.Load() {
		err := runSacct(sacctFields+newerFields, options, take)
		if !errors.Is(err, errUnknownField) {
			return err
		}
		sacctIsOld.Store(true)
	}
	return runSacct(sacctFields, options, take)
}

func runSacct(fields string, options []string, take func(Row) error) error {
	// sacct prints a job's name as it is, newlines and all, so only a delimiter that no user knows is safe.
	delimiter := "|" + rand.Text()[:13] + "|"
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	args := []string{
		"--duplicates", "--noheader", "--noconvert", "--parsable", "--delimiter=" + delimiter, "--format=" + fields,
	}
	args = append(args, options...)
	command := exec.CommandContext(ctx, "sacct", args...)
	command.Env = append(os.Environ(), "TZ=UTC0", "SLURM_TIME_FORMAT=%s")
	var stderr bytes.Buffer
	command.Stderr = &stderr
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	err = command.Start()
	if errors.Is(err, exec.ErrNotFound) {
		return ErrNoSacct
	}
	if err != nil {
		return err
	}

	if err := ReadRows(output, delimiter, take); err != nil {
		stop()
		_ = command.Wait() // it was killed, so its exit status says nothing
		return err
	}
	exitErr := command.Wait()
	return sacctError(exitErr, strings.TrimSpace(stderr.String()))
}

// sacctError says why sacct failed, or is nil if it did not. The exit status is not enough, because sacct can exit
// with 0 after failing to reach the database.
func sacctError(exitErr error, stderr string) error {
	switch {
	case exitErr == nil && !strings.Contains(stderr, "error:"):
		return nil
	case strings.Contains(stderr, "Invalid field requested"):
		return errUnknownField
	case strings.Contains(stderr, ErrTooWide.Error()):
		return fmt.Errorf("sacct failed: %w", ErrTooWide)
	}
	lastLine := stderr[strings.LastIndex(stderr, "\n")+1:]
	reason := strings.TrimPrefix(lastLine, "sacct: ")
	return fmt.Errorf("sacct failed: %s", cmp.Or(reason, fmt.Sprint(exitErr)))
}
