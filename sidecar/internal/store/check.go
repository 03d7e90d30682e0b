package store

import (
	"errors"
	"fmt"
	"path/filepath"

	bolt "go.etcd.io/bbolt"
)

// Check reads the whole state file, and returns an error only if it is corrupt. Some damage makes bbolt
// crash beyond recovery, so this belongs in a process of its own.
func Check(dir string) error {
	f, err := openExisting(filepath.Join(dir, fileName), true)
	if err == nil {
		defer func() { _ = f.db.Close() }()
		if _, _, err = f.load(); err == nil {
			err = f.view(checkPages)
		}
	}
	if errors.Is(err, errCorrupt) {
		return err
	}
	return nil
}

func checkPages(tx *bolt.Tx) (first error) {
	for problem := range tx.Check() {
		if first == nil {
			first = fmt.Errorf("%w: %w", errCorrupt, problem)
		}
	}
	if first != nil {
		return first
	}
	return tx.Bucket(recordsBucket).ForEach(func(_, sealed []byte) error { return unseal(sealed, new(struct{})) })
}
