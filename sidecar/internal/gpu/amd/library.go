package amd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ebitengine/purego"

	"github.com/stepwatt/stepwatt/sidecar/internal/gpu"
	"github.com/stepwatt/stepwatt/sidecar/internal/units"
)

// library is ROCm SMI or AMD SMI, started. Only calls with scalar arguments are used: the structs
// change from release to release, and the soname does not say when.
type library struct {
	handle   uintptr
	devices  []device // in the library's order
	shutDown func() status
}

// device is the library's view of a GPU, a die or a partition.
type device struct {
	socket     string // PCI address
	renderNode string // "" if the library does not say
	model      string
	count      func() (uint64, error)
	power      func() (units.Power, error)
}

// status is a library's return code. The two libraries agree on these.
type status uint32

const (
	success      status = 0
	notSupported status = 2
)

func (s status) err(call string) error {
	switch s {
	case success:
		return nil
	case notSupported:
		return gpu.ErrAbsent
	default:
		return fmt.Errorf("%s failed with status %d", call, s)
	}
}

// bind points fn at the library's function. It leaves fn nil if there is none.
func bind(handle uintptr, name string, fn any) error {
	address, err := purego.Dlsym(handle, name)
	if err != nil {
		return fmt.Errorf("no function %s", name)
	}
	purego.RegisterFunc(fn, address)
	return nil
}

// candidates lists the libraries to try: by soname, then under ROCm's prefixes, the highest first.
// ROCm SMI comes first because Slurm's AutoDetect uses it, so its order and names are Slurm's.
func candidates() []string {
	var paths []string
	for _, name := range []string{"librocm_smi64.so", "libamd_smi.so"} {
		paths = append(paths, name)
		for _, major := range []int{1, 7, 6, 5, 27, 26, 25, 24, 0} {
			paths = append(paths, fmt.Sprintf("%s.%d", name, major))
		}
		versioned := glob("/opt/rocm-*/lib*", name+".*")
		slices.Reverse(versioned)
		paths = slices.Concat(paths, glob("/opt/rocm/lib*", name+".*"), versioned)
	}
	return paths
}

// openLibrary starts the library at the path, or with none, the first that works.
func openLibrary(path string) (*library, error) {
	paths := []string{path}
	if path == "" {
		paths = candidates()
	}
	var failures []error
	tried := map[uintptr]bool{} // one library goes by several names
	for _, candidate := range paths {
		handle, err := purego.Dlopen(candidate, purego.RTLD_LAZY|purego.RTLD_LOCAL)
		if err != nil && path != "" {
			return nil, err
		}
		if err != nil || tried[handle] {
			continue
		}
		tried[handle] = true
		start := startROCmSMI
		if _, err := purego.Dlsym(handle, "amdsmi_init"); err == nil {
			start = startAMDSMI // it exports rsmi_init too
		}
		lib, err := start(handle)
		if err == nil {
			return lib, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", candidate, err))
	}
	if len(failures) == 0 {
		return nil, errors.New("neither librocm_smi64 nor libamd_smi is installed")
	}
	return nil, errors.Join(failures...)
}

func (l *library) close() error {
	if err := l.shutDown().err("shutting down"); err != nil {
		return err
	}
	return purego.Dlclose(l.handle)
}

// readCount adapts either library's energy call. Both give the counter's unit as 15.3 µJ, which is
// 2^-16 J rounded; a count in any other unit is not one that we know how to read.
func readCount(call string, read func(count *uint64, resolution *float32, stamp *uint64) status) (uint64, error) {
	var count, stamp uint64
	var resolution float32
	if err := read(&count, &resolution, &stamp).err(call); err != nil {
		return 0, err
	}
	if resolution < 15.2 || resolution > 15.4 {
		return 0, fmt.Errorf("%s counts in an unknown unit, %g µJ", call, resolution)
	}
	return count, nil
}
