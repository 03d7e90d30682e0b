package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	markRetryTime  = 1500 * time.Millisecond // for a sidecar that is restarting, or busy
	markRetryPause = 100 * time.Millisecond
	markTimeLimit  = 3 * time.Second
)

// rankVariables are set by srun, Open MPI, MPICH and torchrun. Together they tell a step's workers apart.
var rankVariables = []string{"SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK"}

// markRefusal means that the mark was wrong, or came from the wrong place, so that no later try would do.
type markRefusal struct{ error }

func markCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "mark NAME | --end", Short: "Start a phase of this step, to be measured by itself",
		Long: "Start a phase of the step that this runs in, and end the last one.\n" +
			"It also works under `stepwatt run`.\n" +
			"`stepwatt show` then gives each phase's time and GPU energy. Phases with one name add up.\n" +
			"If the sidecar is down or a limit is reached, it warns and succeeds, so that the job goes on.",
		Example: "  stepwatt mark train --count samples=50000\n  stepwatt mark evaluate\n  stepwatt mark --end",
	}
	c := newClient(command)
	end := command.Flags().Bool("end", false, "only end the last phase")
	counts := command.Flags().StringSlice("count", nil, "the work that the phase will do, as `NAME=NUMBER`")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 1 || (len(args) == 0 && !*end) {
			return fmt.Errorf("usage: %s", command.UseLine())
		}
		mark, err := newMark(strings.Join(args, ""), *end, *counts)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("socket") {
			c.socket = cmp.Or(os.Getenv(api.SocketVariable), c.socket)
		}
		done := make(chan error, 1)
		go func() { done <- c.sendMark(mark) }()
		select {
		case err = <-done:
		case <-time.After(markTimeLimit):
			err = fmt.Errorf("the sidecar on %s has not answered in time", c.socket)
		}
		_, refused := errors.AsType[markRefusal](err)
		if err == nil || refused {
			return err
		}
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			err = fmt.Errorf("%w on %s", errNoSidecar, c.socket)
		}
		warn(command, "this mark may be missing from the record: %v", err)
		return nil
	}
	return command
}

func newMark(name string, end bool, counts []string) (api.PhaseMark, error) {
	mark := api.PhaseMark{Name: name, End: end, Counts: map[string]float64{}, At: float64(time.Now().UnixMicro()) / 1e6}
	for _, count := range counts {
		name, text, _ := strings.Cut(count, "=")
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return mark, fmt.Errorf("--count takes NAME=NUMBER, such as samples=50000, and not %.40q", count)
		}
		mark.Counts[name] += number
	}
	var ranks []string
	for _, variable := range rankVariables {
		ranks = append(ranks, term.Clip(os.Getenv(variable), api.MaxNameLength/len(rankVariables)-1))
	}
	mark.Rank = strings.Trim(strings.Join(ranks, "/"), "/")
	return mark, mark.Check()
}

// sendMark tries again for a moment, unless no sidecar has ever run here.
func (c *client) sendMark(mark api.PhaseMark) error {
	body, err := json.Marshal(mark)
	if err != nil {
		return err
	}
	_, noDirectory := os.Stat(filepath.Dir(c.socket))
	for began := time.Now(); ; time.Sleep(markRetryPause) {
		var taken api.MarksTaken
		err := c.do(http.MethodPost, "/v1/marks", body, func(response *http.Response) error {
			switch response.StatusCode {
			case http.StatusOK:
				return json.NewDecoder(response.Body).Decode(&taken)
			case http.StatusBadRequest, http.StatusForbidden:
				return markRefusal{refusalIn(response)}
			default:
				return refusalIn(response)
			}
		})
		if taken.Refused != "" {
			return errors.New(taken.Refused)
		}
		_, refused := errors.AsType[markRefusal](err)
		if err == nil || refused || noDirectory != nil || time.Since(began) > markRetryTime {
			return err
		}
	}
}
