package slurm

import (
	"fmt"
	"strconv"
	"strings"
)

// maxNames caps what one list may expand to.
const maxNames = 1 << 18

// Expand lists the names in a list such as "gpu[01-03,7],login" or "/dev/nvidia[0-3]", in order.
func Expand(list string) ([]string, error) {
	var names []string
	// An item can have several ranges, as in "r[1-2]n[1,3]". These are its names, as far as it has been read.
	prefixes := []string{""}
	rest := list + ","
	for rest != "" {
		at := strings.IndexAny(rest, ",[")
		text := rest[:at]
		endsItem := rest[at] == ','
		rest = rest[at+1:]

		numbers := []string{""}
		if !endsItem {
			ranges, after, closed := strings.Cut(rest, "]")
			expanded, ok := expandRanges(ranges)
			if !ok || !closed {
				return nil, fmt.Errorf("bad or overlong range in %q", list)
			}
			numbers = expanded
			rest = after
		}
		if len(names)+len(prefixes)*len(numbers) > maxNames {
			return nil, fmt.Errorf("%q has more than %d names", list, maxNames)
		}
		prefixes = extendEach(prefixes, text, numbers)
		if endsItem {
			if prefixes[0] != "" { // an empty item has no name
				names = append(names, prefixes...)
			}
			prefixes = []string{""}
		}
	}
	return names, nil
}

// extendEach gives every name that is one of the prefixes, then the text, and then one of the numbers.
func extendEach(prefixes []string, text string, numbers []string) []string {
	var names []string
	for _, prefix := range prefixes {
		for _, number := range numbers {
			names = append(names, prefix+text+number)
		}
	}
	return names
}

// expandRanges lists the numbers in a text such as "01-03,7". Those of a range are padded with zeros to the width of
// its first number.
func expandRanges(ranges string) (numbers []string, ok bool) {
	for item := range strings.SplitSeq(ranges, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 63)
		high, highErr := strconv.ParseUint(last, 10, 63)
		if lowErr != nil || highErr != nil || high < low {
			return nil, false
		}
		if uint64(len(numbers))+high-low >= maxNames {
			return nil, false
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, true
}

// ListCores lists the numbers in a text such as "0-3, 8". It is nil for anything else.
func ListCores(list string) (cores []int) {
	numbers, _ := expandRanges(strings.ReplaceAll(list, ", ", ","))
	for _, text := range numbers {
		number, _ := strconv.Atoi(text)
		cores = append(cores, number)
	}
	return cores
}

// CountCores counts a list such as "0-3,8". It is 0 for anything else.
func CountCores(list string) int {
	cores, _ := expandRanges(list)
	return len(cores)
}
