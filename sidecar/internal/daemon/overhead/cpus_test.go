package overhead

import "testing"

func TestAListOfCPUsIsReadOrRefused(t *testing.T) {
	for list, count := range map[string]int{
		"0": 1, "0-1,64": 3, "3, 5": 2, "": 0, "slurmd": 0, "2-1": 0, "-1": 0, "1,": 0, "0,1024": 0, "0-99999999": 0,
	} {
		set, ok := ParseCPUs(list)
		if ok != (count > 0) || (ok && set.Count() != count) {
			t.Errorf("%q gave %d CPUs, %v", list, set.Count(), ok)
		}
	}
}

func FuzzCPUs(f *testing.F) {
	f.Add("0-1,64")
	f.Fuzz(func(t *testing.T, list string) {
		set, ok := ParseCPUs(list)
		if ok && set.Count() == 0 {
			t.Errorf("%q is taken, but has no CPU", list)
		}
	})
}
