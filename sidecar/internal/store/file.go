package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
)

// format is the version of the layout below. docs/state.md describes it.
const format = 1

var (
	metaBucket    = []byte("meta")    // formatKey, stateKey and bytesKey
	recordsBucket = []byte("records") // sequence number → Record, oldest first
	jobsBucket    = []byte("jobs")    // job id and sequence number → nothing

	formatKey = []byte("format")
	stateKey  = []byte("state")
	bytesKey  = []byte("record_bytes")
)

// pruneBatch bounds the work that retention adds to one write.
const pruneBatch = 2000

var (
	errCorrupt = errors.New("the file is corrupt")
	errNewer   = errors.New("the file is from a newer release")
)

// file is an open state file.
type file struct{ db *bolt.DB }

// guarded turns what bbolt does on a damaged page, which is to panic or fault, into an error.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errCorrupt, cause)
		}
	}()
	return f()
}

func openFile(path string) (*file, error) {
	if info, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, err
		}
	} else if err == nil && info.Size() == 0 {
		return nil, fmt.Errorf("%w: it is empty", errCorrupt)
	}
	return openExisting(path, false)
}

func openExisting(path string, readOnly bool) (*file, error) {
	f := &file{}
	err := guarded(func() (err error) {
		f.db, err = bolt.Open(path, 0o600, &bolt.Options{Timeout: time.Second, ReadOnly: readOnly})
		return err
	})
	var errno syscall.Errno
	switch {
	case err == nil:
		f.db.AllocSize = 1 << 20
		return f, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("another process has the file open")
	case errors.As(err, &errno), errors.Is(err, errCorrupt):
		return nil, err
	default:
		return nil, fmt.Errorf("%w: %w", errCorrupt, err)
	}
}

// create makes the file under another name first, so that a crash or a full disk leaves no stump.
func create(path string) error {
	draft := path + ".new"
	_ = os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, nil)
	if err != nil {
		return err
	}
	db.AllocSize = 0
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, recordsBucket, jobsBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(formatKey, strconv.AppendInt(nil, format, 10))
	})
	if err = errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func (f *file) view(read func(*bolt.Tx) error) error {
	return guarded(func() error { return f.db.View(read) })
}

// load checks the format, and returns the state and how many records were ever stored.
func (f *file) load() (state State, stored uint64, err error) {
	state = emptyState()
	err = f.view(func(tx *bolt.Tx) error {
		meta, records := tx.Bucket(metaBucket), tx.Bucket(recordsBucket)
		if meta == nil {
			return fmt.Errorf("%w: it has no format version", errCorrupt)
		}
		if version, _ := strconv.Atoi(string(meta.Get(formatKey))); version > format {
			return fmt.Errorf("%w: its format is %d, and this one reads up to %d", errNewer, version, format)
		} else if version < 1 || records == nil || tx.Bucket(jobsBucket) == nil {
			return fmt.Errorf("%w: parts of it are missing", errCorrupt)
		}
		stored = records.Sequence()
		if encoded := meta.Get(stateKey); encoded != nil {
			if err := unseal(encoded, &state); err != nil {
				return err
			}
		}
		state.Ledger.Relink()
		return nil
	})
	return state, stored, err
}

// indexPrefix has a checksum in place of an array task's id, so what it finds must be checked.
func indexPrefix(name api.JobName) []byte {
	if name.ArrayTask != "" {
		name.ID = crc32.ChecksumIEEE([]byte(name.ArrayTask))
	}
	return binary.BigEndian.AppendUint32(nil, name.ID)
}

func indexKeys(record ledger.Record, sequence []byte) [][]byte {
	keys := [][]byte{append(indexPrefix(api.JobName{ID: record.ID}), sequence...)}
	if task := record.Snapshot.Step.ArrayTask; task != "" {
		keys = append(keys, append(indexPrefix(api.JobName{ArrayTask: task}), sequence...))
	}
	return keys
}

// write stores the state and the records together, or neither.
func (f *file) write(state []byte, records []ledger.Record, keep Retention) (stored uint64, err error) {
	err = guarded(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			meta, all, jobs := tx.Bucket(metaBucket), tx.Bucket(recordsBucket), tx.Bucket(jobsBucket)
			all.FillPercent = 1 // keys only ever go on the end
			size, _ := strconv.ParseInt(string(meta.Get(bytesKey)), 10, 64)
			for _, record := range records {
				sequence, sequenceErr := all.NextSequence()
				key := binary.BigEndian.AppendUint64(nil, sequence)
				value, encodeErr := seal(record)
				if err := errors.Join(sequenceErr, encodeErr, all.Put(key, value)); err != nil {
					return err
				}
				for _, indexKey := range indexKeys(record, key) {
					if err := jobs.Put(indexKey, nil); err != nil {
						return err
					}
				}
				size += footprint(value)
			}
			size, err := prune(all, jobs, size, keep, len(records)+pruneBatch)
			stored = all.Sequence()
			return errors.Join(err, meta.Put(bytesKey, strconv.AppendInt(nil, size, 10)), meta.Put(stateKey, state))
		})
	})
	return stored, err
}

// footprint is about what a record takes up in the file, with its index entry and its page's slack.
func footprint(value []byte) int64 { return int64(len(value))*5/4 + 100 }

// prune deletes the oldest records while they are too old or too many, and returns the new size.
func prune(all, jobs *bolt.Bucket, size int64, keep Retention, limit int) (int64, error) {
	var keys, indexed [][]byte
	cursor := all.Cursor()
	for key, value := cursor.First(); key != nil && len(keys) < limit; key, value = cursor.Next() {
		var record ledger.Record
		if err := unseal(value, &record); err != nil {
			return 0, err
		}
		if size <= keep.Bytes && time.Since(record.End) <= keep.Age {
			break
		}
		size -= footprint(value)
		keys, indexed = append(keys, bytes.Clone(key)), append(indexed, indexKeys(record, key)...)
	}
	for bucket, doomed := range map[*bolt.Bucket][][]byte{all: keys, jobs: indexed} {
		for _, key := range doomed {
			if err := bucket.Delete(key); err != nil {
				return 0, err
			}
		}
	}
	return size, nil
}

// recordsAtOnce bounds a reader's memory, and how long it keeps a transaction open.
const recordsAtOnce = 100

// records reads some of a job's, from an index key on. The next key is nil after the last.
func (f *file) records(name api.JobName, from []byte) (records []ledger.Record, next []byte, err error) {
	err = f.view(func(tx *bolt.Tx) error {
		prefix, cursor := indexPrefix(name), tx.Bucket(jobsBucket).Cursor()
		for key, _ := cursor.Seek(from); bytes.HasPrefix(key, prefix); key, _ = cursor.Next() {
			if len(records) == recordsAtOnce {
				next = bytes.Clone(key)
				break
			}
			var record ledger.Record
			if err := unseal(tx.Bucket(recordsBucket).Get(key[len(prefix):]), &record); err != nil {
				return err
			}
			if record.Is(name) {
				records = append(records, record)
			}
		}
		return nil
	})
	return records, next, err
}
