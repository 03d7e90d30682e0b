package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
	"github.com/stepwatt/stepwatt/sidecar/internal/records/archive"
)

const ageHelp = "An age is a whole number and a unit, as in 90min, 12h, 30d, 8w, 18months or 2y."

func archiveCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "archive", Short: "Measure, pack and prune the archive", Args: cobra.NoArgs,
		Long: "Measure, pack and prune the archive. Run these on one host, as the archive's user or as root. " +
			"They are safe while jobs run, and safe to interrupt.",
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(duCommand(), packCommand(), pruneCommand())
	return command
}

// archiveDirFlag gives the function that finds the archive.
func archiveDirFlag(command *cobra.Command) func() (string, error) {
	loadConfig := configFlag(command)
	return func() (string, error) {
		cfg, err := loadConfig()
		if err == nil && cfg.ArchiveDir == "" {
			err = errors.New("there is no archive: archive.dir is not set")
		}
		return cfg.ArchiveDir, err
	}
}

func duCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "du", Short: "Count the archive's jobs, inodes and bytes", Args: cobra.NoArgs,
		Example: "  stepwatt archive du\n  stepwatt archive du --by user",
	}
	form := newOutput(command)
	findDir := archiveDirFlag(command)
	by := command.Flags().String("by", "part", "give a row for each `KEY`: part or user")

	command.RunE = func(command *cobra.Command, _ []string) error {
		if *by != "part" && *by != "user" {
			return fmt.Errorf("--by takes part or user, and not %.40q", *by)
		}
		dir, err := findDir()
		if err != nil {
			return err
		}
		room, err := archive.Measure(dir, func(problem string) { warn(command, "%s", problem) })
		if err != nil {
			return err
		}
		uses := room.Parts
		if *by == "user" {
			uses = namedByUser(room.Owners)
		}
		err = printUses(command, form, *by, uses, room.Total)
		if err == nil && room.Problems > 0 {
			err = fmt.Errorf("%s could not be counted", term.Count(room.Problems, "file"))
		}
		return err
	}
	return command
}

func namedByUser(owners []archive.Use) []archive.Use {
	named := []archive.Use{}
	for _, use := range owners {
		uid, err := strconv.ParseUint(use.Name, 10, 32)
		if err == nil {
			use.Name = term.UserName(new(uint32(uid)))
		}
		named = append(named, use)
	}
	return named
}

func printUses(command *cobra.Command, form *output, by string, uses []archive.Use, total archive.Use) error {
	if form.json {
		return term.JSON(command.OutOrStdout(), map[string]any{"rows": uses, "total": total})
	}
	header := []string{by, "jobs", "records", "inodes", "bytes"}
	size := func(bytes int64) string { return fmt.Sprint(bytes) }
	if form.layout() == term.Aligned {
		header = []string{strings.ToUpper(by), "JOBS", "RECORDS", "INODES", "SIZE"}
		size = func(bytes int64) string { return term.Fixed(float64(bytes)/(1<<20), 1) + " MiB" }
		uses = append(uses, total)
	}
	table := form.table(command, header)
	for _, use := range uses {
		table.Add(use.Name, fmt.Sprint(use.Jobs), fmt.Sprint(use.Records), fmt.Sprint(use.Inodes), size(use.Bytes))
	}
	return table.Close()
}

func packCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "pack", Short: "Move the records of finished jobs into a few zip files",
		Long: "Move the records of finished jobs into a few zip files for each user. " +
			"They read as before, and for the same people.\n" + ageHelp,
		Example: "  stepwatt archive pack\n  stepwatt archive pack --older-than 0",
	}
	tidying{archive.Pack, "pack", "Packed", "1d"}.addTo(command)
	return command
}

func pruneCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "prune --older-than AGE", Short: "Delete the records of old jobs",
		Long: "Delete the records of old jobs, packed or not, and the nodes' history of whole months as old. " +
			"This cannot be undone.\n" + ageHelp,
		Example: "  stepwatt archive prune --older-than 2y --dry-run",
	}
	tidying{archive.Prune, "delete", "Deleted", ""}.addTo(command)
	return command
}

// tidying is what differs between packing and pruning.
type tidying struct {
	do         func(dir string, options archive.Options) (archive.Outcome, error)
	verb, done string
	defaultAge string // "" if the age must be given
}

func (t tidying) addTo(command *cobra.Command) {
	findDir := archiveDirFlag(command)
	age := command.Flags().String("older-than", t.defaultAge, t.verb+" the jobs that ended more than `AGE` ago")
	dryRun := command.Flags().Bool("dry-run", false, "say how much it would "+t.verb+", and change nothing")
	command.Args = takes(0)
	command.RunE = func(command *cobra.Command, _ []string) error {
		before, err := timeAgo(*age, time.Now())
		if err != nil {
			return err
		}
		dir, err := findDir()
		if err != nil {
			return err
		}
		outcome, err := t.do(dir, archive.Options{
			Before: before, DryRun: *dryRun, Warn: func(problem string) { warn(command, "%s", problem) },
		})
		if err != nil {
			return err
		}
		fmt.Fprintln(command.OutOrStdout(), t.describe(outcome, before, *dryRun))
		if outcome.Problems > 0 {
			return fmt.Errorf("some files were left alone, because of %s", term.Count(outcome.Problems, "problem"))
		}
		return nil
	}
}

func (t tidying) describe(outcome archive.Outcome, before time.Time, dryRun bool) string {
	verb := t.done
	if dryRun {
		verb = "Would " + t.verb
	}
	text := fmt.Sprintf("%s %s of %s that ended before %s", verb, term.Count(outcome.Records, "record"),
		term.Count(outcome.Jobs, "job"), before.Format(time.DateTime))
	if outcome.NodeFiles > 0 {
		text += fmt.Sprintf(", and %s about nodes", term.Count(outcome.NodeFiles, "file"))
	}
	return text + "."
}

var agePattern = regexp.MustCompile(`^(\d{1,6}) ?([a-z]+)$`)

// timeAgo counts months and years by the calendar. It takes no "m", which could be minutes or months.
func timeAgo(age string, now time.Time) (time.Time, error) {
	if age == "" {
		return time.Time{}, errors.New("give an age, as in --older-than 365d")
	}
	if age == "0" {
		return now, nil
	}
	var count int
	var unit string
	match := agePattern.FindStringSubmatch(age)
	if match != nil {
		count, _ = strconv.Atoi(match[1]) // six digits always fit
		unit = match[2]
	}
	switch unit {
	case "s", "second", "seconds":
		return now.Add(-time.Duration(count) * time.Second), nil
	case "min", "minute", "minutes":
		return now.Add(-time.Duration(count) * time.Minute), nil
	case "h", "hour", "hours":
		return now.Add(-time.Duration(count) * time.Hour), nil
	case "d", "day", "days":
		return now.AddDate(0, 0, -count), nil
	case "w", "week", "weeks":
		return now.AddDate(0, 0, -7*count), nil
	case "month", "months":
		return monthsAgo(count, now), nil
	case "y", "year", "years":
		return monthsAgo(12*count, now), nil
	default:
		return time.Time{}, fmt.Errorf("--older-than: %.40q is no age. %s", age, ageHelp)
	}
}

// monthsAgo gives the last day of a month that is too short to have today's.
func monthsAgo(count int, now time.Time) time.Time {
	then := now.AddDate(0, -count, 0)
	if then.Day() != now.Day() {
		return then.AddDate(0, 0, -then.Day())
	}
	return then
}
