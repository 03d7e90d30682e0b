package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/agnivade/levenshtein"
)

// maxBytes limits the file's size. It is many times that of the commented sample.
const maxBytes = 64 << 10

// Load reads the file at path. With an empty path it reads the default file, which need not exist.
func Load(path string) (Config, error) {
	file, err := os.Open(cmp.Or(path, DefaultPath))
	if path == "" && errors.Is(err, fs.ErrNotExist) {
		return Default(), nil
	} else if err != nil {
		return Config{}, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return Config{}, err
	}
	if len(text) > maxBytes {
		return Config{}, fmt.Errorf("%s: larger than %d KiB", file.Name(), maxBytes>>10)
	}

	config, err := parse(string(text))
	at, hasPosition := errors.AsType[toml.ParseError](err)
	if hasPosition {
		where := fmt.Sprintf("%s:%d", file.Name(), at.Position.Line)
		if at.LastKey != "" {
			where += ": " + at.LastKey
		}
		// The TOML library's own message would quote a password that lacks its quotes.
		namesPartition := strings.HasPrefix(at.LastKey, partitionsKey) ||
			strings.HasPrefix(at.LastKey, powerPartitionsKey)
		if passwordKey.MatchString(at.LastKey) && !namesPartition {
			return Config{}, fmt.Errorf("%s: %w", where, errPassword)
		}
		return Config{}, fmt.Errorf("%s: %s", where, at.Message)
	} else if err != nil {
		return Config{}, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return config, nil
}

// parse reports the first mistake in the file.
func parse(text string) (Config, error) {
	var root map[string]toml.Primitive
	meta, err := toml.Decode(text, &root)
	if err != nil {
		return Config{}, err
	}
	config := Default()
	keys := config.keys()
	sections := map[string]bool{partitionsKey: true, powerPartitionsKey: true}
	for key := range keys {
		section, _, _ := strings.Cut(key, ".")
		sections[section] = true
	}

	var periods []map[string]any
	keys[periodKey] = periodTables(&periods)

	for _, key := range meta.Keys() {
		set := keys[key.String()]
		isTable := meta.Type(key...) == "Hash"
		// A mistake gets a setter that fails, so that the TOML library adds the key's line to the error.
		switch {
		case set != nil:
		case len(key) > 2 && key[:2].String() == periodKey && periods != nil:
			continue
		case len(key) > 2 && key[:2].String() == periodKey:
			key = key[:2]
			set = keys[periodKey]
		case len(key) == 3 && key[:2].String() == partitionsKey:
			set = config.partitionMode(key[2])
		case len(key) == 3 && key[:2].String() == powerPartitionsKey:
			set = config.partitionCap(key[2])
		case sections[key.String()] && isTable:
			continue
		case sections[key.String()]:
			set = func(any) error { return fmt.Errorf("must be a section, written [%s]", key) }
		case isTable:
			set = func(any) error { return fmt.Errorf("unknown section; did you mean [%s]?", nearest(key, sections)) }
		default:
			set = func(any) error { return fmt.Errorf("unknown key; did you mean %s?", nearest(key, keys)) }
		}
		if err := decode(&meta, root, key, set); err != nil {
			return Config{}, err
		}
	}
	mistake := config.setPeriods(periods)
	if mistake != nil {
		return Config{}, mistake.locate(text)
	}
	if err := config.checkEnergy(); err != nil {
		return Config{}, err
	}
	return config, nil
}

// decode passes the value of a dotted key to the setter.
func decode(meta *toml.MetaData, table map[string]toml.Primitive, key toml.Key, set setter) error {
	if len(key) == 1 {
		return meta.PrimitiveDecode(table[key[0]], &set)
	}
	var inner map[string]toml.Primitive
	if err := meta.PrimitiveDecode(table[key[0]], &inner); err != nil {
		return err
	}
	return decode(meta, inner, key[1:], set)
}

// nearest finds the known name that is most like the key. The last part of the name counts most, so that a key in
// the wrong section is recognised.
func nearest[T any](key toml.Key, known map[string]T) string {
	wholeKey := strings.ToLower(key.String())
	lastOfKey := strings.ToLower(key[len(key)-1])
	distance := func(name string) int {
		lastOfName := name[strings.LastIndex(name, ".")+1:]
		return 2*levenshtein.ComputeDistance(lastOfKey, lastOfName) + levenshtein.ComputeDistance(wholeKey, name)
	}
	candidates := slices.Sorted(maps.Keys(known))
	return slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
}
