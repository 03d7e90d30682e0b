// Package link is the plugin's end of the socket. No call of Slurm's waits longer than a second, and whatever
// the sidecar does, a total never falls and never becomes absurd.
package link

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

// maxMilliwatts is more than the GPUs of any node draw.
const maxMilliwatts = 200_000_000

var (
	errSilent   = errors.New("the sidecar did not answer in time")
	errHungUp   = errors.New("the sidecar hung up")
	errNonsense = errors.New("the sidecar sent nonsense")
)

// Result is the answer to one of Slurm's calls. With an error, it holds the last good total.
type Result struct {
	wire.Reply
	Err error
}

// conn is a connection to the sidecar.
type conn struct {
	socket  *os.File
	replies chan Result // closed after the first error
}

// dial connects to the sidecar, and never blocks. It avoids package net, which would add a DNS resolver to every
// slurmstepd.
func dial(path string) (*conn, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("making a socket: %w", err)
	}
	if err := syscall.Connect(fd, &syscall.SockaddrUnix{Name: path}); err != nil {
		_ = syscall.Close(fd)
		return nil, fmt.Errorf("cannot reach the sidecar at %s: %w", path, err)
	}
	c := &conn{socket: os.NewFile(uintptr(fd), path), replies: make(chan Result)}
	go c.receive()
	return c, nil
}

// PrepareJSON has package json study the messages' types, which it would otherwise do during the first exchange.
func PrepareJSON() {
	_ = wire.Write(io.Discard, wire.Request{})
	const sample = `{"gpus":[{"index":0}],"gate":{"wait":0}}`
	_ = wire.NewReader(strings.NewReader(sample)).Read(new(wire.Reply))
}

// receive passes on the sidecar's replies, until the first error.
func (c *conn) receive() {
	defer close(c.replies)
	reader := wire.NewReader(c.socket)
	for {
		var result Result
		err := reader.Read(&result.Reply)
		switch {
		case errors.Is(err, wire.ErrMalformed):
			result.Err = fmt.Errorf("%w: %w", errNonsense, err)
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
			result.Err = errHungUp
		case err != nil:
			result.Err = err
		case !sane(result.Reply):
			result.Err = errNonsense
		}
		c.replies <- result
		if result.Err != nil {
			return
		}
	}
}

// sane reports whether every field of a reply is within its bounds.
func sane(reply wire.Reply) bool {
	for _, gpu := range reply.GPUs {
		if !sanePower(gpu.Milliwatts) || gpu.Index < 0 {
			return false
		}
	}
	if reply.Gate != nil && !saneGate(reply.Gate) {
		return false
	}
	knownVersion := reply.Version >= 1 && reply.Version <= wire.Version
	return knownVersion && reply.Microjoules >= 0 && sanePower(reply.Milliwatts) && sanePower(&reply.MeanMilliwatts)
}

func sanePower(milliwatts *int64) bool {
	return milliwatts == nil || (*milliwatts >= 0 && *milliwatts <= maxMilliwatts)
}

func saneGate(gate *wire.Gate) bool {
	waitInRange := gate.Wait >= 0 && gate.Wait <= wire.MaxWait
	refusedWithoutReason := gate.Refused && gate.Message == ""
	return waitInRange && !refusedWithoutReason
}

// possible reports whether a node's GPUs could use this much energy in that time, with a second to spare. A microjoule
// is a milliwatt for a millisecond.
func possible(microjoules int64, elapsed time.Duration) bool {
	return microjoules/maxMilliwatts <= elapsed.Milliseconds()+1000
}

// send does not block: at most one request is unanswered, and it fits in the socket's buffer.
func (c *conn) send(request wire.Request) error {
	request.Version = wire.Version
	return wire.Write(c.socket, request)
}

func (c *conn) close() {
	_ = c.socket.Close()
	for range c.replies { // lets receive end
	}
}

// OneLine replaces newlines and other control characters with spaces, so that a text is safe in a log or a terminal.
func OneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return ' '
	}, text)
}
