package power

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// These are in the run directory, which a reboot empties just as it ends every limit.
const (
	journalName = "power-journal.json"
	damagedName = "power-journal.damaged"
	lockName    = "power.lock"
)

// ErrBusy means that another process has the journal.
var ErrBusy = errors.New("another stepwatt process is in charge of the GPUs' limits")

// Journal is all that it takes to undo what has been written to the GPUs.
type Journal struct {
	Budget units.Power `json:"budget_milliwatts,omitempty"`
	// Settled is set if the GPUs are as they should be while no sidecar runs.
	Settled bool             `json:"settled,omitempty"`
	GPUs    map[string]Entry `json:"gpus"` // by UUID or PCI address
}

// Entry is one GPU in the journal.
type Entry struct {
	Vendor   string      `json:"vendor"`
	Baseline units.Power `json:"baseline_milliwatts"`
	Last     units.Power `json:"last_milliwatts"` // the limit as last read
	// Next is a limit that may have been written since, or 0. Any limit but Last and Next is the admin's.
	Next units.Power `json:"next_milliwatts,omitempty"`
	// MayBeClamped is set until Next has been read back from a GPU that clamps. Until then, a limit between Next and
	// Last is ours too.
	MayBeClamped bool `json:"may_be_clamped,omitempty"`
	// ClocksLocked is set from before the clocks are locked until after they are unlocked.
	ClocksLocked bool     `json:"clocks_locked,omitempty"`
	Steps        []string `json:"steps,omitempty"` // those that ask for something, for whoever reads the file
}

// Changed reports whether the GPU may be other than the admin left it.
func (e Entry) Changed() bool { return e.Last != e.Baseline || e.Next != 0 || e.ClocksLocked }

// JournalPath is the journal's file. It exists only while a GPU is changed or a budget is in force.
func JournalPath(runDir string) string { return filepath.Join(runDir, journalName) }

// DamagedPath is where a journal that could not be read is kept.
func DamagedPath(runDir string) string { return filepath.Join(runDir, damagedName) }

// ReadJournal reads the journal, which is empty if there is no file.
func ReadJournal(runDir string) (Journal, error) {
	text, err := os.ReadFile(JournalPath(runDir))
	if errors.Is(err, fs.ErrNotExist) {
		return Journal{}, nil
	}
	if err != nil {
		return Journal{}, err
	}
	return parseJournal(text)
}

var errDamaged = errors.New("the journal of power limits is damaged")

// highestLimit is far above any GPU's, and low enough that no sum of limits overflows.
const highestLimit = 1e6 * units.Watt

func parseJournal(text []byte) (Journal, error) {
	var journal Journal
	if err := json.Unmarshal(text, &journal); err != nil {
		return Journal{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if journal.Budget < 0 {
		return Journal{}, fmt.Errorf("%w: its budget is negative", errDamaged)
	}
	for id, e := range journal.GPUs {
		ordered := 0 < e.Last && e.Last <= e.Baseline && 0 <= e.Next && e.Next <= e.Baseline
		if !ordered || e.Baseline > highestLimit {
			return Journal{}, fmt.Errorf("%w: the limits of %q are impossible", errDamaged, id)
		}
	}
	return journal, nil
}

// journalFile is the journal on disk, and the right to write to the GPUs.
type journalFile struct {
	runDir string
	lock   *os.File // nil until open has succeeded
	saved  []byte   // the file's text, or nil if that is not known
}

func (f *journalFile) exists() bool {
	_, err := os.Stat(JournalPath(f.runDir))
	return err == nil
}

// open takes the lock and reads the journal. One that is damaged is set aside, and gives errDamaged with the lock held.
func (f *journalFile) open() (Journal, error) {
	if err := os.MkdirAll(f.runDir, 0o755); err != nil {
		return Journal{}, err
	}
	lock, err := os.OpenFile(filepath.Join(f.runDir, lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return Journal{}, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		return Journal{}, ErrBusy
	}
	f.lock = lock
	journal, err := ReadJournal(f.runDir)
	if errors.Is(err, errDamaged) {
		_ = os.Rename(JournalPath(f.runDir), DamagedPath(f.runDir)) // if this fails, the next save replaces it
	} else if err != nil {
		f.close()
	}
	return journal, err
}

func (f *journalFile) close() {
	if f.lock != nil {
		_ = f.lock.Close()
		f.lock = nil
	}
}

// save replaces the journal, or removes it if it has no GPU.
func (f *journalFile) save(journal Journal) error {
	path := JournalPath(f.runDir)
	if len(journal.GPUs) == 0 {
		return removeFile(path)
	}
	text, err := json.MarshalIndent(journal, "", "  ")
	if err != nil {
		return err
	}
	if bytes.Equal(text, f.saved) && f.exists() {
		return nil
	}
	if err := replaceFile(path, text, 0); err != nil {
		return err
	}
	f.saved = text
	return nil
}

// replaceFile writes a file that only its owner may read, whole or not at all. flags are added to those of the open.
func replaceFile(path string, text []byte, flags int) error {
	draft := path + ".new"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|flags, 0o600)
	if err != nil {
		return err
	}
	_, writeErr := file.Write(text)
	if err := errors.Join(writeErr, file.Close()); err != nil {
		_ = os.Remove(draft)
		return err
	}
	return os.Rename(draft, path)
}

// removeFile leaves the file system alone if there is no such file.
func removeFile(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return os.Remove(path)
}
