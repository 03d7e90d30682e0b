package archive

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// tidyAdmins has the admins' packs say whose each packed job is, and then removes the links that said so.
func (t *tidier) tidyAdmins() {
	dir := filepath.Join(t.dir, jobsDir)
	packs := t.packsIn(dir)
	for _, number := range union(keysOf(packs), keysOf(t.changed)) {
		if t.prunes || t.changed[number] || len(packs[number]) > 0 {
			t.check(t.tidyAdminsPack(dir, number, packs[number]))
		}
	}
}

func (t *tidier) tidyAdminsPack(dir string, number uint32, looseBuckets []uint32) error {
	old, err := openPack(dir, number)
	if err != nil {
		return fmt.Errorf("%s: %w; delete it, and prune to make it again", dir, err)
	}
	defer old.close()
	owners, unread := t.packedOwners(number)
	differs := false
	for _, bucket := range union(keysOf(old.members), keysOf(owners)) {
		had, err := old.pairs(bucket, ownersMember)
		if err != nil {
			return fmt.Errorf("%s: %w; delete it, and prune to make it again", dir, err)
		}
		rows := sortedPairs(owners[bucket])
		packed := map[pair]bool{}
		for _, row := range rows {
			packed[row] = true
		}
		for _, row := range had {
			if !packed[row] && (unread[row.value] || t.mayBeLoose(row)) {
				rows = append(rows, row)
			}
		}
		owners[bucket] = sortedPairs(rows)
		differs = differs || !slices.Equal(owners[bucket], had)
	}
	if differs {
		if err := t.replacePack(dir, old, func(w *packWriter) error { return writeOwners(w, owners) }); err != nil {
			return err
		}
	}
	for _, bucket := range looseBuckets {
		t.check(t.clearAdminsBucket(filepath.Join(dir, fmt.Sprint(bucket)), unread))
	}
	return nil
}

func writeOwners(w *packWriter, owners map[uint32][]pair) error {
	for _, bucket := range keysOf(owners) {
		if err := w.putPairs(bucket, ownersMember, owners[bucket]); err != nil {
			return err
		}
	}
	return nil
}

// packedOwners gives, by bucket, the names in all the owners' packs of one number. It also says whose cannot be read.
func (t *tidier) packedOwners(number uint32) (owners map[uint32][]pair, unread map[string]bool) {
	owners = map[uint32][]pair{}
	unread = map[string]bool{}
	for owner := range t.secrets {
		p, err := openPack(t.folderOf(owner), number)
		if err == nil {
			err = addNames(owners, p, owner)
			p.close()
		}
		if err != nil {
			unread[owner] = true
			t.check(fmt.Errorf("%s: %w", t.folderOf(owner), err))
		}
	}
	return owners, unread
}

func addNames(owners map[uint32][]pair, p *pack, owner string) error {
	for bucket := range p.members {
		files, filesErr := p.files(bucket)
		tasks, tasksErr := p.pairs(bucket, tasksMember)
		if err := errors.Join(filesErr, tasksErr); err != nil {
			return err
		}
		for _, file := range slices.CompactFunc(files, func(a, b packedFile) bool { return a.job == b.job }) {
			owners[bucket] = append(owners[bucket], pair{fmt.Sprint(file.job), owner})
		}
		for _, task := range tasks {
			owners[bucket] = append(owners[bucket], pair{strings.Clone(task.name), owner})
		}
	}
	return nil
}

// mayBeLoose is false only if an owner is known to have no folder or link of that name.
func (t *tidier) mayBeLoose(named pair) bool {
	name, err := api.ParseJobName(named.name)
	if err != nil || t.secrets[named.value] == "" {
		return true
	}
	path := filepath.Join(t.folderOf(named.value), jobPath(name))
	return mayExist(path) || (name.ArrayTask != "" && mayExist(path+moreSuffix))
}

func (t *tidier) clearAdminsBucket(dir string, unread map[string]bool) error {
	links, err := namesIn(dir)
	if err != nil {
		return err
	}
	for _, link := range links {
		name, owner, _ := strings.Cut(link, ".")
		needed := func() bool { return unread[owner] || t.mayBeLoose(pair{name, owner}) }
		if !needed() {
			t.check(t.removeLink(filepath.Join(dir, link), needed))
		}
	}
	return t.removeIfEmpty(dir)
}
