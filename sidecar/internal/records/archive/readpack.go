package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// ignoreGone is ignoreHidden for what may have just been packed. On NFS, a file that another host removes goes stale.
func ignoreGone(err error) error {
	if errors.Is(err, syscall.ESTALE) {
		return nil
	}
	return ignoreHidden(err)
}

// withPack calls read with the pack that has a bucket. If another host replaces the pack meanwhile, it does so again.
func withPack(dir string, bucket uint32, read func(*pack) error) (err error) {
	const tries = 3
	for range tries {
		var p *pack
		p, err = openPack(dir, packOf(bucket))
		if err == nil {
			err = read(p)
			p.close()
		}
		if !errors.Is(err, syscall.ESTALE) {
			break
		}
	}
	return ignoreHidden(err)
}

// packedValues gives the jobs that have had a task's name, or the owners of a name.
func packedValues(dir, member string, name api.JobName) (values []string, err error) {
	text := name.String()
	err = withPack(dir, bucketOf(name.ID), func(p *pack) error {
		pairs, err := p.pairs(bucketOf(name.ID), member)
		for _, row := range pairs {
			if row.name == text {
				values = append(values, row.value)
			}
		}
		return err
	})
	return values, err
}

// readPacked searches a pack for one job. It passes over the files that have been seen, and adds to them.
func readPacked(p *pack, job uint32, s search, seen map[string]bool, found func(answer) error) error {
	files, failure := p.files(bucketOf(job))
	wanted := map[string]bool{}
	for _, step := range s.Steps {
		wanted[step] = true
	}
	files = slices.DeleteFunc(files, func(file packedFile) bool {
		return file.job != job || seen[file.name] || (len(wanted) > 0 && !wanted[stepOfFile(file.name)])
	})
	switch {
	case len(files) == 0:
		return failure
	case s.Names:
		var steps []string
		for _, file := range files {
			steps = append(steps, stepOfFile(file.name))
		}
		return found(answer{Steps: slices.Compact(steps)})
	case s.Any:
		files = files[:1]
	}
	records := recordReader{pack: p}
	for _, file := range files {
		var record api.Usage
		content, err := records.read(file)
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		if err := json.Unmarshal(content, &record); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %s: %w", p.name, file.name, err))
			continue
		}
		seen[file.name] = true
		if err := found(answer{Record: &record}); err != nil {
			return err
		}
	}
	return failure
}
