package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

const (
	capsListed  = 6
	gpusNamed   = 4 // beyond which they are only counted
	capsLabel   = "Caps"
	notInForce  = "not in force"
	capsDivider = "; "
)

// capKind is what the caps of one group have in common.
type capKind struct {
	by       api.CapOrigin
	watts    float64 // 0 unless a power limit held
	ceiling  int     // MHz
	slowdown float64
	asked    string // only in a group of problems, as is the next
	problem  string
}

// capGroup is one cap, over all the GPUs of a run that had it.
type capGroup struct {
	capKind
	seconds map[string]float64 // by the GPU's label
}

func capHeld(c api.Cap) bool { return c.Watts != nil || c.CeilingMHz != 0 }

// groupCaps gathers the caps that kindOf accepts, in the order in which they first come.
func (r Run) groupCaps(kindOf func(api.Cap) (capKind, bool)) (groups []capGroup) {
	for _, g := range r.gpus() {
		for _, c := range g.record.Caps {
			kind, accepted := kindOf(c)
			if c.Sensor != g.ID || !accepted {
				continue
			}
			i := slices.IndexFunc(groups, func(group capGroup) bool { return group.capKind == kind })
			if i < 0 {
				i = len(groups)
				groups = append(groups, capGroup{kind, map[string]float64{}})
			}
			groups[i].seconds[g.label] += c.Seconds
		}
	}
	return groups
}

// heldCaps lists the limits that held, the longest first.
func (r Run) heldCaps() []capGroup {
	groups := r.groupCaps(func(c api.Cap) (capKind, bool) {
		kind := capKind{by: c.By, watts: valueOr(c.Watts, 0), ceiling: c.CeilingMHz, slowdown: c.SlowdownPercent}
		return kind, capHeld(c)
	})
	slices.SortStableFunc(groups, func(a, b capGroup) int { return cmp.Compare(b.longest(), a.longest()) })
	return groups
}

// failedCaps lists the requests that did not hold, or held at another value.
func (r Run) failedCaps() []capGroup {
	return r.groupCaps(func(c api.Cap) (capKind, bool) {
		kind := capKind{
			by: c.By, watts: valueOr(c.Watts, 0), ceiling: c.CeilingMHz, slowdown: c.SlowdownPercent,
			asked: askedCap(c), problem: c.Problem,
		}
		return kind, c.Problem != ""
	})
}

func askedCap(c api.Cap) string {
	switch {
	case c.SlowdownPercent != 0:
		return fmt.Sprintf("bound of %g%% on slowdown", c.SlowdownPercent)
	case c.AskedWatts != nil:
		return "cap of " + term.Watts(*c.AskedWatts)
	case c.By == api.CapByBudget:
		return "limit"
	default:
		return "cap"
	}
}

func (g capGroup) longest() float64 { return slices.Max(slices.Collect(maps.Values(g.seconds))) }

func (g capGroup) level() string {
	if g.ceiling != 0 {
		return term.Fixed(float64(g.ceiling), 0) + " MHz"
	}
	return term.Watts(g.watts)
}

func (g capGroup) where() string {
	if len(g.seconds) > gpusNamed {
		return term.Count(len(g.seconds), "GPU")
	}
	labels := slices.Sorted(maps.Keys(g.seconds))
	last := len(labels) - 1
	if last == 0 {
		return labels[0]
	}
	return strings.Join(labels[:last], ", ") + " and " + labels[last]
}

func (g capGroup) howLong() string {
	const nearlyAll = 0.95
	shortest := slices.Min(slices.Collect(maps.Values(g.seconds)))
	if shortest < nearlyAll*g.longest() {
		return term.Seconds(shortest) + " to " + term.Seconds(g.longest())
	}
	return term.Seconds(g.longest())
}

// whoAsked is as in "asked by the job".
func whoAsked(by api.CapOrigin) string {
	switch by {
	case api.CapByJob:
		return "the job"
	case api.CapByPartition:
		return "the site for the partition"
	case api.CapByBudget:
		return "the site for the node's budget"
	default:
		return string(by)
	}
}

func (g capGroup) sentence() string {
	bound := unlessZero(" (slowdown=%g)", g.slowdown)
	return fmt.Sprintf("%s%s on %s for %s, asked by %s", g.level(), bound, g.where(), g.howLong(), whoAsked(g.by))
}

// capSentences say which caps held, where, for how long, and who asked.
func (r Run) capSentences() (sentences []string) {
	groups := r.heldCaps()
	for i, g := range groups {
		if i == capsListed {
			return append(sentences, fmt.Sprintf("and %d more, which show --json lists", len(groups)-i))
		}
		sentences = append(sentences, g.sentence())
	}
	return sentences
}

// capFacts is one fact, so that a diff can set it beside another run's. It is empty if nothing was asked for.
func (r Run) capFacts() (f facts) {
	text := strings.Join(r.capSentences(), capsDivider)
	if text == "" && len(r.failedCaps()) > 0 {
		text = "asked for, but " + notInForce
	}
	f.add(capsLabel, text)
	return f
}

// capNotes say why what was asked for did not hold.
func (r Run) capNotes() (notes []string) {
	held := r.heldCaps()
	for _, g := range r.failedCaps() {
		outcome := "was " + notInForce
		if g.watts != 0 || g.ceiling != 0 {
			outcome = "became " + g.level()
		} else if slices.ContainsFunc(held, g.heldAtTimesAs) {
			outcome = "was for a time " + notInForce
		}
		const format = "The %s asked by %s %s on %s: %s."
		notes = append(notes, fmt.Sprintf(format, g.asked, whoAsked(g.by), outcome, g.where(), g.problem))
	}
	return notes
}

// heldAtTimesAs reports whether a cap that held answers this failed request, on each of its GPUs.
func (g capGroup) heldAtTimesAs(held capGroup) bool {
	for label := range g.seconds {
		if held.seconds[label] == 0 {
			return false
		}
	}
	return held.by == g.by && held.slowdown == g.slowdown
}

// wasCapped reports whether stepwatt set this GPU's power limit at some time in the record.
func (g gpuUse) wasCapped() bool {
	return slices.ContainsFunc(g.record.Caps, func(c api.Cap) bool { return c.Sensor == g.ID && c.Watts != nil })
}

// CapsInBrief fits a table's cell: "250 W (job)", "200 W to 283 W (budget)", "1,290 MHz (job)" or "not in force".
// It is empty if nothing was asked for.
func (r Run) CapsInBrief() string {
	type class struct {
		by    api.CapOrigin
		clock bool
	}
	classOf := func(g capGroup) class { return class{g.by, g.ceiling != 0} }
	byLevel := func(a, b capGroup) int {
		return cmp.Or(cmp.Compare(a.ceiling, b.ceiling), cmp.Compare(a.watts, b.watts))
	}
	groups := r.heldCaps()
	if len(groups) == 0 && len(r.failedCaps()) > 0 {
		return notInForce
	}
	var texts []string
	for _, c := range distinct(groups, classOf) {
		alike := slices.DeleteFunc(slices.Clone(groups), func(g capGroup) bool { return classOf(g) != c })
		ends := []capGroup{slices.MinFunc(alike, byLevel), slices.MaxFunc(alike, byLevel)}
		texts = append(texts, fmt.Sprintf("%s (%s)", strings.Join(distinct(ends, capGroup.level), " to "), c.by))
	}
	return join(texts...)
}
