package slurm

import (
	"fmt"
	"strconv"
	"strings"
)

// maxNames caps what one list may expand to.
const maxNames = 1 << 18

// Expand spells out a list such as "gpu[01-03,7],login" or "/dev/nvidia[0-3]", in order.
func Expand(list string) ([]string, error) {
	var names []string
	stems := []string{""} // the names of the item being read, so far
	for rest := list + ","; rest != ""; {
		at := strings.IndexAny(rest, ",[")
		text, mark := rest[:at], rest[at]
		rest = rest[at+1:]

		endings := []string{""}
		if mark == '[' {
			ranges, after, closed := strings.Cut(rest, "]")
			var ok bool
			if endings, ok = expandRanges(ranges); !ok || !closed {
				return nil, fmt.Errorf("bad or overlong range in %q", list)
			}
			rest = after
		}
		if len(names)+len(stems)*len(endings) > maxNames {
			return nil, fmt.Errorf("%q has more than %d names", list, maxNames)
		}
		var longer []string
		for _, stem := range stems {
			for _, ending := range endings {
				longer = append(longer, stem+text+ending)
			}
		}
		if stems = longer; mark == ',' {
			if stems[0] != "" {
				names = append(names, stems...)
			}
			stems = []string{""}
		}
	}
	return names, nil
}

// expandRanges spells out "01-03,7". A range is as wide as its first number.
func expandRanges(ranges string) (numbers []string, ok bool) {
	for item := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 63)
		high, highErr := strconv.ParseUint(last, 10, 63)
		if lowErr != nil || highErr != nil || high < low || uint64(len(numbers))+high-low >= maxNames {
			return nil, false
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, true
}

// CountCores counts a list such as "0-3,8". It is 0 for anything else.
func CountCores(list string) int {
	cores, _ := expandRanges(list)
	return len(cores)
}
