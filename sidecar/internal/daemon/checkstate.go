package daemon

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// CheckStateCommand is the subcommand that runs store.Check.
const CheckStateCommand = "check-state"

const checkLimit = 10 * time.Second

// stateDamage has the state file checked after a crash, so that a damaged one cannot crash every run.
func stateDamage(lastCrash, dir string) error {
	if lastCrash == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkLimit)
	defer cancel()
	output, err := exec.CommandContext(ctx, "/proc/self/exe", CheckStateCommand, dir).CombinedOutput()
	if _, failed := errors.AsType[*exec.ExitError](err); !failed || ctx.Err() != nil {
		return nil
	}
	verdict, _, _ := strings.Cut(string(output), "\n")
	return fmt.Errorf("checking it after a crash: %s", verdict)
}
