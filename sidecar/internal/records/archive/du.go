package archive

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// These are the parts of an archive that hold records. Each other part is named after its folder.
const (
	LoosePart  = "loose"
	PackedPart = "packed"
	otherPart  = "other"
)

// Use is the room that some of an archive takes.
type Use struct {
	Name    string `json:"name"`
	Jobs    int    `json:"jobs"`
	Records int    `json:"records"`
	Inodes  int    `json:"inodes"`
	Bytes   int64  `json:"bytes"` // on disk
}

func (u *Use) add(more Use) {
	u.Jobs += more.Jobs
	u.Records += more.Records
	u.Inodes += more.Inodes
	u.Bytes += more.Bytes
}

// Room is what an archive takes. A job that is both loose and packed counts once in its owner's use and the total.
type Room struct {
	Parts    []Use
	Owners   []Use // of their folders, named by uid, largest first
	Total    Use
	Problems int
}

// survey adds up an archive's files as they are walked.
type survey struct {
	dir           string
	ownerOf       map[string]string // by secret
	parts, owners map[string]*Use
	// jobs has the parts in which each job was seen, in the owner's folder that is being walked.
	jobs map[uint32][]string
}

// Measure counts everything in an archive, and changes nothing. It warns of what it cannot read.
func Measure(dir string, warn func(problem string)) (room Room, err error) {
	s := survey{dir: dir, ownerOf: map[string]string{}, owners: map[string]*Use{}}
	s.parts = map[string]*Use{LoosePart: {Name: LoosePart}, PackedPart: {Name: PackedPart}}
	err = asOwner(dir, func() error {
		secrets, err := readSecrets(dir)
		if err != nil {
			return err
		}
		for owner, secret := range secrets {
			s.ownerOf[secret] = owner
		}
		// The slash follows the directory's own name, if that is a link.
		return filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
			if err == nil {
				err = s.count(path, entry, &room.Total)
			}
			if ignoreMissing(err) != nil {
				room.Problems++
				warn(withoutSecrets(err, secrets))
			}
			return nil
		})
	})
	room.Total.Name = "TOTAL"
	room.Parts = append(room.Parts, *s.parts[LoosePart], *s.parts[PackedPart])
	for _, name := range slices.Sorted(maps.Keys(s.parts)) {
		if name != LoosePart && name != PackedPart {
			room.Parts = append(room.Parts, *s.parts[name])
		}
	}
	for _, use := range s.owners {
		room.Owners = append(room.Owners, *use)
	}
	slices.SortFunc(room.Owners, func(a, b Use) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
	return room, err
}

func useOf(all map[string]*Use, name string) *Use {
	if all[name] == nil {
		all[name] = &Use{Name: name}
	}
	return all[name]
}

func (s *survey) count(path string, entry fs.DirEntry, total *Use) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	relative, _ := filepath.Rel(s.dir, path) // it is under the directory
	names := strings.Split(relative, "/")
	isOwners := names[0] == recordsDir && len(names) > 1
	if isOwners && len(names) == 2 {
		s.jobs = map[uint32][]string{}
	}
	part := partOf(names, entry)
	jobs, err := jobsOfRecords(path, names, part)
	use := Use{Records: len(jobs), Inodes: 1, Bytes: 512 * info.Sys().(*syscall.Stat_t).Blocks}
	useOf(s.parts, part).add(use)
	for _, job := range jobs {
		if len(s.jobs[job]) == 0 {
			use.Jobs++
		}
		if !slices.Contains(s.jobs[job], part) {
			s.jobs[job] = append(s.jobs[job], part)
			s.parts[part].Jobs++
		}
	}
	if isOwners {
		useOf(s.owners, cmp.Or(s.ownerOf[names[1]], noOwner)).add(use)
	}
	total.add(use)
	return err
}

func partOf(names []string, entry fs.DirEntry) string {
	switch {
	case names[0] == "." || len(names) == 1 && !entry.IsDir():
		return otherPart
	case names[0] != recordsDir:
		return names[0]
	case len(names) <= 2:
		return otherPart
	case names[2] == runningDir:
		return runningDir
	}
	_, isBucket := parseID(names[2])
	_, isPack := packNumber(names[2])
	switch {
	case isBucket:
		return LoosePart
	case isPack:
		return PackedPart
	default:
		return otherPart
	}
}

// jobsOfRecords gives the job of each record in a file.
func jobsOfRecords(path string, names []string, part string) (jobs []uint32, err error) {
	const recordDepth = 5 // records/SECRET/BUCKET/JOB/FILE
	if part == LoosePart && len(names) == recordDepth && strings.HasSuffix(path, fileSuffix) {
		job, _ := parseID(names[3])
		return []uint32{job}, nil
	}
	if part != PackedPart {
		return nil, nil
	}
	number, _ := packNumber(names[2])
	p, err := openPack(filepath.Dir(path), number)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Dir(path), err)
	}
	defer p.close()
	for bucket := range p.members {
		files, err := p.files(bucket)
		if err != nil {
			return jobs, fmt.Errorf("%s: %w", filepath.Dir(path), err)
		}
		for _, file := range files {
			jobs = append(jobs, file.job)
		}
	}
	return jobs, nil
}
