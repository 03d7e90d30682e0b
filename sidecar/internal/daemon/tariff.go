package daemon

import (
	"context"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// watchFactorsEvery is how soon jobs' summaries follow a change in a file of factors.
const watchFactorsEvery = time.Minute

// tariffKeeper has the factors for jobs' summaries. Only run touches their files, and nothing waits for it, as they
// may be on a file system that hangs. Until a file has been read, what depends on it is unknown.
type tariffKeeper struct {
	current atomic.Pointer[tariff.Tariff]
	wake    chan struct{}
	log     *zap.Logger
}

func newTariffKeeper(settings tariff.Settings, log *zap.Logger) *tariffKeeper {
	k := &tariffKeeper{wake: make(chan struct{}, 1), log: log}
	k.configure(settings)
	return k
}

func (k *tariffKeeper) tariff() tariff.Tariff { return *k.current.Load() }

func (k *tariffKeeper) configure(settings tariff.Settings) {
	k.current.Store(new(tariff.Unread(settings)))
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// run reads the files whenever they or the settings have changed, until the context ends.
func (k *tariffKeeper) run(ctx context.Context, every time.Duration) {
	var loaded *tariff.Tariff
	var versions []fileVersion
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.wake:
		case <-time.After(every):
		}
		old := k.current.Load()
		found := versionsOf(old.Settings().Paths())
		if old == loaded && slices.Equal(found, versions) {
			continue
		}
		fresh, err := tariff.Load(old.Settings())
		loaded = &fresh
		versions = found
		stillWanted := k.current.CompareAndSwap(old, loaded)
		if stillWanted && err != nil {
			k.log.Error("jobs' summaries cannot use a file of factors", zap.Error(err))
		}
	}
}

// fileVersion is zero for a file that cannot be found.
type fileVersion struct {
	bytes, modified int64
	mode            os.FileMode
}

func versionsOf(paths []string) []fileVersion {
	versions := make([]fileVersion, len(paths))
	for i, path := range paths {
		info, err := os.Stat(path)
		if err == nil {
			versions[i] = fileVersion{info.Size(), info.ModTime().UnixNano(), info.Mode()}
		}
	}
	return versions
}
