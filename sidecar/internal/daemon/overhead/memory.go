package overhead

import (
	"debug/elf"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ReleaseStartup gives back the memory that only starting needed. Go initialises every package of the program, also
// those of the other commands, and so maps nearly all of its file. Pages that are needed again come back from the page
// cache.
func ReleaseStartup() {
	debug.FreeOSMemory()
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer func() { _ = program.Close() }()
	if program.Type != elf.ET_EXEC { // the addresses in any other file are not those in memory
		return
	}
	page := uint64(os.Getpagesize())
	for _, segment := range program.Progs {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_W != 0 {
			continue
		}
		// Only whole pages of a segment that is never written are sure to be the same as in the file.
		start := (segment.Vaddr + page - 1) / page * page
		end := (segment.Vaddr + segment.Filesz) / page * page
		if end > start {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
		}
	}
}
