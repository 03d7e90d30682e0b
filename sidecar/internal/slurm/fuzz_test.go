package slurm

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/hardware/gpu"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

func FuzzExpand(f *testing.F) {
	f.Add("gpu[01-03,7]x[1-2],login")
	f.Fuzz(func(t *testing.T, list string) {
		names, _ := Expand(list)
		isUnexpanded := func(name string) bool { return strings.ContainsAny(name, ",[") }
		if len(names) > maxNames || slices.ContainsFunc(names, isUnexpanded) {
			t.Errorf("%q gave %.100q", list, names)
		}
	})
}

func FuzzConfiguration(f *testing.F) {
	const mainSeed = "NodeName=n[1-2] NodeHostname=h Gres=gpu:a:2,shard:8 \\\n CPUs=2 # c\ninclude gres.conf"
	const otherSeed = "NodeName=n1 Name=gpu Type=a File=/dev/nvidia[0-1]\noptional x.so\ninclude *.conf"
	f.Add(mainSeed, otherSeed)
	f.Add("SelectTypeParameters=CR_Core_Memory\n"+
		"NodeName=n1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 CpuSpecList=0-1 RealMemory=900 MemSpecLimit=9", "")
	// An include may name only the test's own files, so any directory is cut out of it.
	includedDir := regexp.MustCompile(`(?i)(include\s+|PlugStackConfig\s*=\s*)\S*[/%]`)
	f.Fuzz(func(t *testing.T, main, other string) {
		texts := fileTexts{"slurm.conf": main, "gres.conf": other, "plugstack.conf": other, "acct_gather.conf": other}
		for name, text := range texts {
			texts[name] = includedDir.ReplaceAllString(text, "$1")
		}
		path := writeConfs(t, t.TempDir(), texts)

		conf, err := LoadNodeConf(path, "n1", Build{})
		if err == nil {
			devices := conf.Devices([]gpu.Part{{File: "/dev/nvidia0"}})
			step := &wire.Step{Spank: &wire.Spank{GPUs: main, Shards: other}, Probe: &wire.Probe{}}
			mask := conf.Mask(StepID{}, step, devices)
			hasEmptyDevice := slices.ContainsFunc(devices, func(d Device) bool { return len(d) == 0 })
			hasNegative := slices.Min(append(mask.Step, mask.Share)) < 0
			if hasEmptyDevice || hasNegative {
				t.Errorf("got %q and %+v", devices, mask)
			}
			offered := conf.Allocatable(Machine{})
			if offered.Cores < 0 || offered.MemoryBytes < 0 {
				t.Errorf("the node offers %+v", offered)
			}
		}
		setup, err := ReadSetup(path)
		if err == nil && slices.Contains(setup.NodesOn("h"), "") {
			t.Error("a node has no name")
		}
		for key, value := range ParseShownConfig(main) {
			if strings.Contains(key+value, "\n") {
				t.Errorf("%q is %q", key, value)
			}
		}
	})
}

func FuzzNoJobNameForgesARow(f *testing.F) {
	const delimiter = "|SECRET|"
	f.Add("x\n2|2|0|root|a|p|COMPLETED|1|2|1|node=1|5|n|y|", "cpu=1,gres/gpu:a100=2,node=1")
	f.Fuzz(func(t *testing.T, name, tres string) {
		_ = ReadRows(strings.NewReader(name), "|", func(Row) error { return nil })
		if strings.Contains(name+tres, "SECRET") || len(name+tres) > maxCellBytes/2 {
			return
		}
		const joules = "18446744073709551614"
		const state = "CANCELLED by 7"
		fields := []string{"1", "1", "7", "u", "a", "p", state, "10", "Unknown", "5", tres, joules, "n1", name}
		line := strings.Join(fields, delimiter) + delimiter + "\n"
		var rows []Row
		err := ReadRows(strings.NewReader(line+line), delimiter, func(row Row) error {
			rows = append(rows, row)
			return nil
		})
		if err != nil || len(rows) != 2 {
			t.Fatalf("got %+v, %v", rows, err)
		}
		got := rows[1]
		if got.Name != name || got.State != "CANCELLED" || !got.End.IsZero() || got.GPUs < 0 {
			t.Errorf("got %+v", got)
		}
	})
}

func FuzzIdentify(f *testing.F) {
	f.Add("slurmstepd: [12.batch]")
	f.Fuzz(func(t *testing.T, title string) {
		if id, err := Identify(&wire.Step{Title: title}); err == nil {
			if again, _ := Identify(&wire.Step{Title: "[" + id.String()}); again != id {
				t.Errorf("%q gave %v, and then %v", title, id, again)
			}
		}
	})
}

func FuzzSlurmdArguments(f *testing.F) {
	f.Add("-DZNn1\x00--conf\x00Gres=gpu:a:2,shard:8 CPUs=2\x00--conf-s=h\x00--\x00-N")
	f.Fuzz(func(t *testing.T, line string) {
		slurmd := parseSlurmd(strings.Split(line, "\x00"))
		invented := !strings.Contains(line, slurmd.Node) || !strings.Contains(line, slurmd.Conf)
		if invented || (slurmd.Dynamic && !strings.Contains(line, "Z")) {
			t.Errorf("%q gave %+v", line, slurmd)
		}
	})
}

func FuzzAccountParents(f *testing.F) {
	f.Add("lab|physics|science|\nlab|physics||user1\nlab|root||")
	f.Fuzz(func(t *testing.T, text string) {
		lines := strings.Split(text, "\n")
		for account, parent := range parseParents(lines) {
			if !slices.Contains(lines, account.Cluster+"|"+account.Account+"|"+parent+"|") {
				t.Errorf("%q gave %+v the parent %q", text, account, parent)
			}
		}
	})
}
