package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Order says how lines are sorted.
type Order struct {
	by        string // one of Sorts
	ascending bool
}

// measures give the figure that a line is sorted by, or NaN if it is unknown.
var measures = map[string]func(Query, *Line) float64{
	"energy":      func(_ Query, l *Line) float64 { return orNaN(l.joules()) },
	"carbon":      func(q Query, l *Line) float64 { return orNaN(q.carbonOf(l)) },
	"cost":        func(q Query, l *Line) float64 { return orNaN(q.costOf(l)) },
	"gpu-hours":   func(q Query, l *Line) float64 { return orNaN(q.gpuHoursOf(l)) },
	"runs":        func(_ Query, l *Line) float64 { return float64(l.Runs) },
	"idle":        func(_ Query, l *Line) float64 { return orNaN(l.Waste.idleHours()) },
	"idle-energy": func(_ Query, l *Line) float64 { return orNaN(l.Waste.IdleEnergy.joules()) },
	"busy":        func(_ Query, l *Line) float64 { return orNaN(l.Waste.busyPercent()) },
	"memory":      func(_ Query, l *Line) float64 { return orNaN(l.Waste.peakMemory()) },
}

const byKey = "key"

// columnSorts are the names of columns that --sort also takes.
var columnSorts = map[string]string{
	"joules": "energy", "kwh": "energy", "co2e": "carbon", "co2e-kg": "carbon", "idle-gpu-hours": "idle",
	"idle-joules": "idle-energy", "idle-kwh": "idle-energy", "mean-busy-percent": "busy", "peak-memory": "memory",
	"peak-memory-bytes": "memory", "name": byKey,
}

func orNaN(x *float64) float64 {
	if x == nil {
		return math.NaN()
	}
	return *x
}

// Sorts lists what lines can be sorted by.
func Sorts() []string { return append(slices.Sorted(maps.Keys(measures)), byKey) }

// ParseOrder reads the value of --sort for a query that has all its other fields. A + before it puts the smallest
// first, and a - the largest.
func ParseOrder(text string, q Query) (Order, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	name := strings.ReplaceAll(strings.TrimLeft(text, "+-"), "_", "-")
	name = cmp.Or(columnSorts[name], name)
	if slices.Contains(q.keys(), name) {
		name = byKey
	}
	switch {
	case !slices.Contains(Sorts(), name):
		return Order{}, fmt.Errorf("--sort must be one of %s, not %.40q", strings.Join(Sorts(), ", "), text)
	case !q.Waste && slices.Contains([]string{"idle", "idle-energy", "busy", "memory"}, name):
		return Order{}, fmt.Errorf("--sort %s needs --waste", name)
	case name == "cost" && !q.hasCost(), name == "carbon" && !q.hasCarbon():
		return Order{}, fmt.Errorf("--sort %s needs a factor for it under [factors] in the settings", name)
	}
	smallestFirst := name == byKey || name == "busy"
	return Order{name, text[0] == '+' || (smallestFirst && text[0] != '-')}, nil
}

// orderOf gives the order of the lines for one of the query's keys. Days and months are in order of time, unless they
// are the last key and an order is asked for.
func (q Query) orderOf(level int) Order {
	keys := q.keys()
	asked := q.Sort != Order{}
	switch {
	case asked && (level == len(keys)-1 || !isTime(keys[level]) || q.Sort.by == byKey):
		return q.Sort
	case isTime(keys[level]):
		return Order{byKey, true}
	case q.Waste:
		return Order{by: "idle"}
	default:
		return Order{by: "energy"}
	}
}

// comparer compares lines in an order. An unknown figure comes last either way, and equal figures go by their keys.
func (q Query) comparer(order Order) func(a, b *Line) int {
	sign := -1
	if order.ascending {
		sign = 1
	}
	if order.by == byKey {
		return func(a, b *Line) int { return sign * compareKeys(a.Key, b.Key) }
	}
	measure := measures[order.by]
	return func(a, b *Line) int {
		x, y := measure(q, a), measure(q, b)
		switch {
		case math.IsNaN(x) != math.IsNaN(y):
			return cmp.Compare(y, x) // which takes NaN for the least
		case x < y, x > y:
			return sign * cmp.Compare(x, y)
		default:
			return compareKeys(a.Key, b.Key)
		}
	}
}

// compareKeys takes digits as numbers, so that n2 comes before n10.
func compareKeys(a, b string) int {
	for x, y := a, b; x != "" && y != ""; {
		m, n := max(1, countDigits(x)), max(1, countDigits(y))
		first, second := x[:m], y[:n]
		order := cmp.Compare(first, second)
		if countDigits(first) > 0 && countDigits(second) > 0 {
			first, second = strings.TrimLeft(first, "0"), strings.TrimLeft(second, "0")
			order = cmp.Or(cmp.Compare(len(first), len(second)), cmp.Compare(first, second), order)
		}
		if order != 0 {
			return order
		}
		x, y = x[m:], y[n:]
	}
	return cmp.Compare(len(a), len(b))
}

// countDigits counts those with which the text begins.
func countDigits(text string) (count int) {
	for count < len(text) && '0' <= text[count] && text[count] <= '9' {
		count++
	}
	return count
}
