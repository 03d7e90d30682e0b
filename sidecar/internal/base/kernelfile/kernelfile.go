// Package kernelfile reads the files of /proc and /sys that the sidecar reads every second. It makes three or four
// system calls for each, where os.ReadFile makes about ten.
package kernelfile

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// startBytes holds a process's stat, a cgroup's cpu.stat, and any sensor's file.
const startBytes = 1024

// Start gives the first KiB of a file.
func Start(path string) (string, error) { return read(path, false) }

// Whole gives all of a file.
func Whole(path string) (string, error) { return read(path, true) }

func read(path string, toEnd bool) (string, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &os.PathError{Op: "open", Path: path, Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	var buffer [startBytes]byte
	var text strings.Builder
	for {
		length, err := unix.Read(fd, buffer[:])
		switch {
		case err != nil:
			return "", &os.PathError{Op: "read", Path: path, Err: err}
		case !toEnd:
			return string(buffer[:length]), nil
		case length == 0:
			return text.String(), nil
		}
		text.Write(buffer[:length])
	}
}
