package power

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
)

// budgetName, in the state directory, keeps the command's budget through restarts and reboots.
const budgetName = "power-budget.json"

func (b Budget) endedBy(now time.Time) bool { return !b.Until.IsZero() && !now.Before(b.Until) }

func (b Budget) check() error {
	if b.Amount.Power < 0 || (b.Amount.Power > 0 && b.Amount.Power < units.Watt) {
		return errors.New("a budget must be at least 1 W")
	}
	percentIsValid := b.Amount.Percent >= 0 && b.Amount.Percent <= 100
	if !percentIsValid {
		return errors.New("a budget must be between 0% and 100%")
	}
	return nil
}

// lowerBudget chooses between the configuration's budget and the command's. It gives 0 if there is neither.
func lowerBudget(nodeCap units.Power, b Budget, baselines units.Power) (budget units.Power, until time.Time) {
	if b.Amount.IsZero() || (b.Amount.Power == 0 && baselines == 0) {
		return nodeCap, time.Time{}
	}
	budget = max(roundDown(b.Amount.Of(baselines)), units.Watt)
	if nodeCap > 0 && nodeCap <= budget {
		return nodeCap, time.Time{}
	}
	return budget, b.Until
}

func readBudget(stateDir string) (Budget, error) {
	path := filepath.Join(stateDir, budgetName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Budget{}, nil
	}
	if err != nil {
		return Budget{}, err
	}
	budget, err := parseBudget(text)
	if err != nil {
		return Budget{}, fmt.Errorf("%s: %w", path, err)
	}
	return budget, nil
}

func parseBudget(text []byte) (budget Budget, err error) {
	if err := json.Unmarshal(text, &budget); err != nil {
		return Budget{}, err
	}
	return budget, budget.check()
}

func saveBudget(stateDir string, budget Budget) error {
	path := filepath.Join(stateDir, budgetName)
	if budget.Amount.IsZero() {
		return removeFile(path)
	}
	text, err := json.Marshal(budget)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	if err := replaceFile(path, text, os.O_SYNC); err != nil {
		return err
	}
	dir, err := os.Open(stateDir)
	if err == nil { // the file is in place either way, and this only makes its name last through a power cut
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}
