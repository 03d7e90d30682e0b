package store

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
)

// seal is a value's JSON and then its CRC-32. bbolt checks no data page, and a changed digit is still JSON.
func seal(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	return binary.BigEndian.AppendUint32(text, crc32.ChecksumIEEE(text)), err
}

func unseal(sealed []byte, value any) error {
	end := len(sealed) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(sealed[:end]) != binary.BigEndian.Uint32(sealed[end:]) {
		return fmt.Errorf("%w: a checksum is wrong", errCorrupt)
	}
	if err := json.Unmarshal(sealed[:end], value); err != nil {
		return fmt.Errorf("%w: %w", errCorrupt, err)
	}
	return nil
}
