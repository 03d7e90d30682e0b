package report

import (
	"cmp"
	"maps"
	"slices"
)

// groups adds up lines by the query's keys, and hands them over in order. The lines of the last key are its rows,
// which can be any number, and so wait in files. The groups that hold them are in memory.
type groups struct {
	Query
	keys []string
	emit func(Line)
	all  []*group // by number; the first holds the others

	sums    map[rowName]*Line // the latest parts of the rows, or the jobs that may run again
	earlier sorter            // the other parts of the rows
	rows    sorter            // the whole rows
}

// group has the runs with one value of a key, among those of the group above it.
type group struct {
	line     Line
	number   int
	level    int // the position of its key, or -1 for the group that holds all the others
	children map[groupName]*group
	rank     int // its position in the report, once every run has been added
}

type groupName struct {
	level int
	value string
}

type rowName struct {
	group int
	value string
}

func newGroups(q Query, emit func(Line)) *groups {
	g := &groups{Query: q, keys: q.keys(), emit: emit, all: []*group{{level: -1}}, sums: map[rowName]*Line{}}
	g.earlier.compare = func(a, b *Line) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Key, b.Key)) }
	inOrder := q.comparer(q.orderOf(len(g.keys) - 1))
	g.rows.compare = func(a, b *Line) int {
		if a.Group != b.Group {
			return cmp.Compare(a.Group, b.Group)
		}
		return inOrder(a, b)
	}
	return g
}

func (g *groups) close() {
	g.earlier.close()
	g.rows.close()
}

// streams reports whether jobs or steps are handed over as they come.
func (g *groups) streams() bool {
	return len(g.keys) == 1 && g.perJob() && !g.Waste && g.Sort == Order{}
}

// add takes in the line of one run or step.
func (g *groups) add(line Line, found finding) { g.addBelow(g.all[0], &line, found) }

func (g *groups) addBelow(above *group, line *Line, found finding) {
	level := above.level + 1
	switch {
	case level == len(g.keys):
	case g.keys[level] == "node":
		for _, part := range g.byNode(*line, found) {
			g.place(above, part.node, &part.line, found)
		}
	case g.keys[level] == "account" && g.Tree != nil:
		for _, account := range g.Tree.pathOf(line.Job) {
			above = g.child(above, level, account)
			above.line.add(*line)
		}
		above.line.Own.add(*line)
		g.addBelow(above, line, found)
	default:
		g.place(above, g.valueOf(g.keys[level], line.Job), line, found)
	}
}

func (g *groups) place(above *group, value string, line *Line, found finding) {
	level := above.level + 1
	switch {
	case level < len(g.keys)-1:
		child := g.child(above, level, value)
		child.line.add(*line)
		g.addBelow(child, line, found)
	case g.keys[level] == "step":
		g.addWhole(new(*line))
	case g.keys[level] == "job":
		g.addToJob(above, new(*line))
	default:
		g.addToRow(rowName{above.number, value}, line)
	}
}

// child finds a group, or makes it. It has its parent's level if both are accounts.
func (g *groups) child(parent *group, level int, value string) *group {
	name := groupName{level, value}
	if parent.children[name] != nil {
		return parent.children[name]
	}
	child := &group{line: Line{Key: value, Place: parent.within()}, number: len(g.all), level: level}
	if parent.level == level {
		child.line.Place = Place{Above: parent.line.Above, Parent: parent.line.Key, Depth: parent.line.Depth + 1}
	}
	child.line.Subtotal = level < len(g.keys)-1
	if g.keys[level] == "account" && g.Tree != nil {
		child.line.Own = &Line{}
	}
	if parent.children == nil {
		parent.children = map[groupName]*group{}
	}
	parent.children[name] = child
	g.all = append(g.all, child)
	return child
}

// within is the place of a line of the next key.
func (g *group) within() Place {
	if g.level < 0 {
		return Place{}
	}
	return Place{Above: append(slices.Clip(g.line.Above), g.line.Key), Parent: g.line.Parent, Depth: g.line.Depth}
}

func (g *groups) addToRow(name rowName, line *Line) {
	if g.sums[name] == nil {
		if len(g.sums) == mostInMemory {
			g.setSumsAside()
		}
		g.sums[name] = &Line{Key: name.value, Place: Place{Group: name.group}}
	}
	g.sums[name].add(*line)
}

func (g *groups) setSumsAside() {
	for _, line := range g.sums {
		g.earlier.add(line)
	}
	clear(g.sums)
}

// addToJob holds a job's line back for as long as the job may run again.
func (g *groups) addToJob(above *group, line *Line) {
	line.Group = above.number
	name := rowName{above.number, jobKey(*line.Job)}
	earlier := g.sums[name]
	delete(g.sums, name)
	if earlier != nil && continues(*earlier.Job, *line.Job) {
		line.add(*earlier)
		line.Note = cmp.Or(earlier.Note, line.Note)
	} else if earlier != nil {
		g.addWhole(earlier)
	}
	if mayGoOn(*line.Job) {
		g.sums[name] = line
	} else {
		g.addWhole(line)
	}
}

// addWhole takes a row to which nothing more will be added.
func (g *groups) addWhole(line *Line) {
	switch {
	case g.streams():
		g.emit(*line)
	case len(g.keys) == 1:
		g.rows.add(line)
	default: // the order of the groups is not known yet
		g.earlier.add(line)
	}
}

// finish hands over the lines that are left.
func (g *groups) finish() error {
	ranked := g.inOrder(g.all[0], nil)
	g.setSumsAside()
	var row *Line
	g.earlier.drain(func(part *Line) {
		part.Group = g.all[part.Group].rank
		if row != nil && row.Job == nil && row.Group == part.Group && row.Key == part.Key {
			row.add(*part)
			return
		}
		if row != nil {
			g.rows.add(row)
		}
		row = part
	})
	if row != nil {
		g.rows.add(row)
	}
	if g.earlier.err != nil {
		return g.earlier.err
	}

	next := 1 // the first group has no line
	emitGroups := func(through int) {
		for ; next <= through; next++ {
			g.emit(ranked[next].line)
		}
	}
	g.rows.drain(func(line *Line) {
		emitGroups(line.Group)
		line.Place = ranked[line.Group].within()
		g.emit(*line)
	})
	if g.rows.err == nil {
		emitGroups(len(ranked) - 1)
	}
	return g.rows.err
}

// inOrder ranks a group and those within it, and appends them. An account's own members come before its children.
func (g *groups) inOrder(parent *group, ranked []*group) []*group {
	parent.rank = len(ranked)
	ranked = append(ranked, parent)
	comparers := map[int]func(a, b *Line) int{}
	for name := range parent.children {
		if comparers[name.level] == nil {
			comparers[name.level] = g.comparer(g.orderOf(name.level))
		}
	}
	children := slices.SortedFunc(maps.Values(parent.children), func(a, b *group) int {
		return cmp.Or(cmp.Compare(b.level, a.level), comparers[a.level](&a.line, &b.line))
	})
	for _, child := range children {
		ranked = g.inOrder(child, ranked)
	}
	return ranked
}
