package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

func diffCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "diff JOB[.STEP]|FILE JOB[.STEP]|FILE", Short: "Show what differed between two runs", Args: takes(2),
		Long: "Show what differed between two jobs or steps, in energy, hardware and settings. " +
			"Of a job that was requeued,\n" +
			"the last run is compared; name it twice to compare its first run with its last.\n" +
			"A FILE is one that `stepwatt run --json` wrote.",
	}
	records := newFinder(command)
	form := newOutput(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		records.expect(args[0], args[1])
		before, err := records.find(args[0], firstSteps)
		if err != nil {
			return err
		}
		after, err := records.find(args[1], firstSteps)
		if err != nil {
			return err
		}
		if args[0] == args[1] {
			if len(before) == 1 {
				return fmt.Errorf("%s has only one run: name another to compare it with", args[0])
			}
			before = before[:1]
		}
		diff := render.Diff
		if !form.json && form.layout() == term.Aligned {
			diff = render.DiffForPeople
		}
		a, b := before[len(before)-1], after[len(after)-1]
		rates, ratesErr := records.tariff(a, b)
		differences := diff(a, b, rates)
		if form.json {
			return errors.Join(term.JSON(command.OutOrStdout(), differences), ratesErr)
		}
		table := form.table(command, []string{"WHAT", "CHANGE", args[0], args[1]})
		for _, d := range differences {
			change := ""
			if d.Change != nil {
				change = fmt.Sprintf("%+.1f%%", *d.Change)
			}
			switch {
			case form.layout() != term.Aligned:
				change = strings.Trim(change, "+%")
			case d.What == render.ArgumentsLabel:
				for _, row := range argumentRows(d) {
					table.Add(row...)
				}
				continue
			default:
				d.A, d.B = excerpts(cmp.Or(d.A, "-"), cmp.Or(d.B, "-"))
			}
			table.Add(d.What, change, d.A, d.B)
		}
		return errors.Join(table.Close(), ratesErr)
	}
	return command
}

// sideWidth is how many characters of each side a line has.
const sideWidth = 60

// argumentRows gives the arguments whole, on as many lines as they need.
func argumentRows(d render.Difference) (rows [][]string) {
	for side, text := range []string{d.A, d.B} {
		for i, line := range wrapWords(text) {
			if i == len(rows) {
				rows = append(rows, make([]string, 4))
			}
			rows[i][2+side] = line
		}
	}
	rows[0][0] = d.What
	return rows
}

// wrapWords breaks a text only at its spaces.
func wrapWords(text string) (lines []string) {
	for _, word := range strings.Split(text, " ") {
		last := len(lines) - 1
		if last >= 0 && len([]rune(lines[last]+word)) < sideWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// excerpts shortens two long texts to where they begin to differ.
func excerpts(a, b string) (string, string) {
	const width, lead = sideWidth, 20
	x := []rune(a)
	y := []rune(b)
	same := 0
	for same < min(len(x), len(y)) && x[same] == y[same] {
		same++
	}
	if max(len(x), len(y)) > width && same > width/2 {
		a = "…" + string(x[same-lead:])
		b = "…" + string(y[same-lead:])
	}
	return term.Clip(a, width), term.Clip(b, width)
}
