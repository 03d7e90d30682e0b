package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	xterm "golang.org/x/term"

	"github.com/stepwatt/stepwatt/sidecar/internal/api/render"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	// These switch to the alternate screen, with no cursor and no wrapping, and back.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"

	plainWidth = 120 // columns, when the output is no terminal

	// archiveDelay spares the shared file system, whose files change only about twice a minute.
	archiveDelay = 10 * time.Second
)

// frames gives the lines for a screen. Its height is 0 when the output is no terminal.
type frames func(width, height int) ([]string, error)

func topCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "top", Short: "Watch this node, a job on all its nodes, or the cluster", Args: cobra.NoArgs,
		Long: "Watch this node's GPUs, host and jobs, until q is pressed. " +
			"If the output is no terminal, it is printed once.\n" +
			"--job and --cluster read what the nodes publish to the archive, and so work on a login node.",
		Example: "  srun --overlap --jobid=12 --pty stepwatt top\n  stepwatt top -j 12\n  stepwatt top --cluster",
	}
	records := newFinder(command)
	command.ValidArgsFunction = nil
	flags := command.Flags()
	seconds := flags.Float64P("delay", "d", 1, "seconds between updates; with --job or --cluster, 10 unless given")
	job := flags.StringP("job", "j", "", "total `JOB` over its nodes")
	cluster := flags.Bool("cluster", false, "show every node's power, caps and idle GPUs, and the silent nodes")
	asJSON := flags.Bool("json", false, "with --cluster, print JSON once")
	command.MarkFlagsMutuallyExclusive("job", "cluster")
	_ = command.RegisterFlagCompletionFunc("job", records.sidecar.completeJobs) // the flag exists
	command.RunE = func(command *cobra.Command, _ []string) error {
		inRange := *seconds >= 0.1 && *seconds <= 3600 // false for NaN
		if !inRange {
			return errors.New("--delay must be from 0.1 to 3600 seconds")
		}
		if *asJSON && !*cluster {
			return errors.New("--json needs --cluster; `stepwatt show` and `stepwatt status` have it too")
		}
		out := command.OutOrStdout()
		palette := term.PaletteOf(out)
		every := time.Duration(*seconds * float64(time.Second))
		if !*cluster && !flags.Changed("job") {
			return showFrames(out, every, nodeFrames(records.sidecar, palette))
		}
		if !flags.Changed("delay") {
			every = archiveDelay
		}
		if !*cluster {
			return showFrames(out, every, jobFrames(records, *job, palette))
		}
		cfg, err := records.loadConfig()
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printFleetJSON(command, cfg)
		default:
			return showFrames(out, every, fleetFrames(cfg, palette))
		}
	}
	return command
}

func nodeFrames(sidecar *client, palette term.Palette) frames {
	top := &render.Top{Palette: palette}
	top.Host, _ = os.Hostname()
	return func(width, _ int) ([]string, error) {
		status, _, err := sidecar.status(http.MethodGet, "/v1/status")
		if err != nil {
			return nil, err
		}
		return top.Frame(status, width), nil
	}
}

// showFrames fails if the first frame does. On a terminal, a later failure is shown in the frame's place.
func showFrames(out io.Writer, every time.Duration, frame frames) error {
	if !term.IsTerminal(out) || os.Getenv("TERM") == "dumb" {
		lines, err := frame(plainWidth, 0)
		if err == nil {
			_, err = fmt.Fprintln(out, strings.Join(lines, "\n"))
		}
		return err
	}
	first, err := frame(screenSize())
	if err != nil {
		return err
	}
	watch(out, every, func(width, height int) []string {
		lines := first
		first = nil
		if lines == nil {
			lines, err = frame(width, height)
		}
		if err != nil {
			return []string{term.PaletteOf(out).Warning(term.Printable(err.Error()))}
		}
		return lines
	})
	return nil
}

func screenSize() (width, height int) {
	width, height, err := xterm.GetSize(syscall.Stdout)
	if err != nil || height < 2 {
		return 80, 24
	}
	return width, height
}

// watch redraws the terminal until a key or a signal ends it.
func watch(out io.Writer, every time.Duration, frame func(width, height int) []string) {
	events := make(chan os.Signal, 1)
	signal.Notify(events, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGWINCH)
	defer signal.Stop(events)
	if saved, err := xterm.MakeRaw(syscall.Stdin); err == nil {
		defer func() { _ = xterm.Restore(syscall.Stdin, saved) }()
		go func() {
			waitForQuitKey()
			events <- syscall.SIGINT
		}()
	}
	fmt.Fprint(out, enterScreen)
	defer fmt.Fprint(out, leaveScreen)

	ticks := time.Tick(every)
	for {
		width, height := screenSize()
		lines := frame(width, height)
		if len(lines) > height {
			lines = append(lines[:height-1], fmt.Sprintf("(%d more lines)", len(lines)-height+1))
		}
		for i := range lines {
			lines[i] = fit(lines[i], width)
		}
		fmt.Fprint(out, "\x1b[H\x1b[K"+strings.Join(lines, "\r\n\x1b[K")+"\x1b[J")
		select {
		case <-ticks:
		case event := <-events:
			if event != syscall.SIGWINCH {
				return
			}
		}
	}
}

// waitForQuitKey reads the keyboard until q, Ctrl-C or Ctrl-D is pressed, or it cannot be read.
func waitForQuitKey() {
	key := make([]byte, 1)
	for !bytes.ContainsAny(key, "qQ\x03\x04") {
		if _, err := os.Stdin.Read(key); err != nil {
			return
		}
	}
}

// fit cuts a line to a width, and keeps its colour codes.
func fit(line string, width int) string {
	inCode := false
	return strings.Map(func(r rune) rune {
		if inCode || r == '\x1b' {
			inCode = r != 'm'
			return r
		}
		width--
		if width < 0 {
			return -1
		}
		return r
	}, line)
}
