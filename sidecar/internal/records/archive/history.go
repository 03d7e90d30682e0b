package archive

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// History gives what each node's meters measured from the start to the end, which may be in the future. With a zero
// start, each node's period begins with its history. After an error, it still has what could be read.
func (c *Client) History(start, end time.Time) (api.History, error) {
	answers, err := c.askNow(nowTask{History: &api.Span{Start: start, End: end}})
	history := api.History{Nodes: []api.NodeHistory{}, Without: lackingIn(answers)}
	for _, a := range answers {
		if a.History != nil {
			history.Nodes = append(history.Nodes, *a.History)
		}
	}
	slices.SortFunc(history.Nodes, func(a, b api.NodeHistory) int { return a.Compare(b.NodeName) })
	return history, err
}

func lackingIn(answers []nowAnswer) []api.NodeName {
	names := []api.NodeName{}
	for _, a := range answers {
		if a.Lacking != nil {
			names = append(names, *a.Lacking)
		}
	}
	slices.SortFunc(names, api.NodeName.Compare)
	return names
}

func (r *reader) readHistory(period api.Span, found func(nowAnswer)) error {
	months, listErr := r.monthsByNode(found)
	stems := slices.Collect(maps.Keys(months))
	readErr := r.forEachNode(stems, func(stem string) error {
		answer, err := r.nodeHistory(stem, months[stem], period)
		found(answer)
		return err
	})
	totalsErr := r.findTotalsOnly(stems, found)
	return cmp.Or(listErr, readErr, totalsErr)
}

// monthsByNode gives, in order, the months that each node has a file for. A node that publishes may have none.
func (r *reader) monthsByNode(found func(nowAnswer)) (map[string][]string, error) {
	byNode := map[string][]string{}
	stems, failure := stemsIn(filepath.Join(r.dir, nodesDir), fileSuffix)
	for _, stem := range stems {
		byNode[stem] = nil
	}
	months, err := stemsIn(filepath.Join(r.dir, historyDir), "")
	failure = cmp.Or(failure, err)
	slices.Sort(months)
	for _, month := range months {
		if _, err := time.Parse(monthLayout, month); err != nil {
			continue
		}
		stems, err := stemsIn(filepath.Join(r.dir, historyDir, month), marksSuffix)
		failure = cmp.Or(failure, err)
		for _, stem := range stems {
			byNode[stem] = append(byNode[stem], month)
		}
		found(nowAnswer{})
	}
	return byNode, failure
}

// nodeHistory gives an empty answer for a node that had left for good before the period.
func (r *reader) nodeHistory(stem string, months []string, period api.Span) (nowAnswer, error) {
	name := nameOfStem(stem)
	// The node's file is read first, so that the history is at least as new.
	node, nodeErr := readNodeFile(r.dir, stem)
	marks, marksErr := r.marksAround(stem, months, period)
	err := cmp.Or(marksErr, ignoreGone(nodeErr))
	latest, latestErr := parseMark([]byte(node.Mark))
	if latestErr == nil {
		marks = appendLater(marks, latest)
	}
	if len(marks) == 0 || !marks[0].Time.Before(period.End) {
		return nowAnswer{Lacking: &name}, err
	}
	last := marks[len(marks)-1].Time
	publishes := nodeErr == nil
	if !publishes && !last.After(period.Start) {
		return nowAnswer{}, err
	}
	if period.Start.IsZero() {
		period.Start = marks[0].Time
	}
	known := last
	if !publishes || node.Silent {
		known = latestOf(last, time.Now())
	}
	period.End = earliestOf(period.End, latestOf(known, period.Start))
	return nowAnswer{History: &api.NodeHistory{
		NodeName: name,
		Through:  period.End,
		GPUs:     balance(marks, period, func(m api.Mark) api.Booked { return m.GPUs }),
		Host:     balance(marks, period, func(m api.Mark) api.Booked { return m.Host }),
	}}, err
}

// marksAround gives a node's marks in a period, and those next to it, however far off they are.
func (r *reader) marksAround(stem string, months []string, period api.Span) (marks []api.Mark, failure error) {
	first, _ := slices.BinarySearch(months, monthOf(period.Start))
	for _, month := range months[max(0, first-1):] {
		more, err := readMarks(filepath.Join(r.dir, historyDir, month, stem+marksSuffix), period)
		failure = cmp.Or(failure, ignoreGone(err))
		marks = appendLater(marks, more...)
		if len(marks) > 0 && !marks[len(marks)-1].Time.Before(period.End) {
			break
		}
	}
	return marks, failure
}

// appendLater keeps the marks in order of time, by leaving out any that would not be.
func appendLater(marks []api.Mark, more ...api.Mark) []api.Mark {
	for _, mark := range more {
		if len(marks) == 0 || mark.Time.After(marks[len(marks)-1].Time) {
			marks = append(marks, mark)
		}
	}
	return marks
}

func earliestOf(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latestOf(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
