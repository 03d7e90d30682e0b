package store

import (
	"encoding/binary"
	"errors"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/ledger"
)

func copiedKey(destination string) []byte { return []byte("copied:" + destination) }

// Written receives after records have been stored. It is for one reader.
func (s *Store) Written() <-chan struct{} { return s.written }

// Copied is the sequence number of the last record that was copied to a destination.
func (s *Store) Copied(destination string) (through uint64, err error) {
	f, err := s.opened()
	if err != nil {
		return 0, err
	}
	return f.copied(destination)
}

func (f *file) copied(destination string) (through uint64, err error) {
	err = f.view(func(tx *bolt.Tx) error {
		through, _ = strconv.ParseUint(string(tx.Bucket(metaBucket).Get(copiedKey(destination))), 10, 64) // 0 at first
		return nil
	})
	return through, err
}

// Copy hands over up to so many of the records that a destination lacks, and remembers those that it
// took. No transaction is open while it takes them.
func (s *Store) Copy(destination string, limit int, take func(sequence uint64, record api.Usage) error) (taken int, err error) {
	f, err := s.opened()
	if err != nil {
		return 0, err
	}
	through, err := f.copied(destination)
	if err != nil {
		return 0, err
	}
	sequences, records, err := f.after(through, limit)
	s.suspect(err)
	for err == nil && taken < len(records) {
		if err = take(sequences[taken], records[taken].Usage()); err == nil {
			taken++
		}
	}
	if taken == 0 {
		return 0, err
	}
	return taken, errors.Join(err, guarded(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			return tx.Bucket(metaBucket).Put(copiedKey(destination), strconv.AppendUint(nil, sequences[taken-1], 10))
		})
	}))
}

func (f *file) after(sequence uint64, limit int) (sequences []uint64, records []ledger.Record, err error) {
	err = f.view(func(tx *bolt.Tx) error {
		cursor := tx.Bucket(recordsBucket).Cursor()
		for key, value := cursor.Seek(binary.BigEndian.AppendUint64(nil, sequence+1)); key != nil && len(records) < limit; key, value = cursor.Next() {
			var record ledger.Record
			if err := unseal(value, &record); err != nil {
				return err
			}
			sequences, records = append(sequences, binary.BigEndian.Uint64(key)), append(records, record)
		}
		return nil
	})
	return sequences, records, err
}
