package archive

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// Fleet gives what each node has last published, with the jobs that this user may see. After an error, it still has
// what could be read.
func (c *Client) Fleet() (api.Fleet, error) {
	answers, err := c.askNow(nowTask{Fleet: true})
	fleet := api.Fleet{Nodes: []api.NodeNow{}, TotalsOnly: lackingIn(answers)}
	for _, a := range answers {
		if a.Node != nil {
			fleet.Nodes = append(fleet.Nodes, *a.Node)
		}
	}
	slices.SortFunc(fleet.Nodes, func(a, b api.NodeNow) int { return a.Compare(b.NodeName) })
	return fleet, err
}

func (r *reader) readFleet(found func(nowAnswer)) error {
	stems, listErr := stemsIn(filepath.Join(r.dir, nodesDir), fileSuffix)
	lists, listsErr := r.jobLists()
	readErr := r.forEachNode(stems, func(stem string) error {
		node, err := readNodeFile(r.dir, stem)
		if err != nil {
			return ignoreGone(err)
		}
		if lists[stem] != "" {
			var list jobList
			list, err = readJobList(lists[stem])
			node.Jobs = list.Jobs
		}
		found(nowAnswer{Node: &node.NodeNow})
		return ignoreGone(err)
	})
	totalsErr := r.findTotalsOnly(stems, found)
	return cmp.Or(listErr, listsErr, readErr, totalsErr)
}

// jobLists gives, by node, the file that begins with the jobs that this user may see there.
func (r *reader) jobLists() (map[string]string, error) {
	dir := filepath.Join(r.dir, adminRunningDir)
	suffix := fileSuffix
	if _, err := os.Stat(dir); err != nil {
		secret, err := r.secret(fmt.Sprint(os.Geteuid()))
		if secret == "" {
			return nil, err
		}
		dir = filepath.Join(r.dir, recordsDir, secret, runningDir)
		suffix = linesSuffix
	}
	stems, err := stemsIn(dir, suffix)
	paths := map[string]string{}
	for _, stem := range stems {
		paths[stem] = filepath.Join(dir, stem+suffix)
	}
	return paths, err
}

// findTotalsOnly reports the nodes that have archived records, and are not among these.
func (r *reader) findTotalsOnly(stems []string, found func(nowAnswer)) error {
	known := map[api.NodeName]bool{}
	for _, stem := range stems {
		name := nameOfStem(stem)
		known[name] = true
		known[api.NodeName{Node: name.Node}] = true // the first cluster to use a name has a file without its own
	}
	all, err := stemsIn(filepath.Join(r.dir, totalsDir), fileSuffix)
	unknown := slices.DeleteFunc(all, func(stem string) bool { return known[nameOfTotals(stem)] })
	readErr := r.forEachNode(unknown, func(stem string) error {
		var totals Totals
		path := filepath.Join(r.dir, totalsDir, stem+fileSuffix)
		_, err := readPublished(path, decodeInto(&totals))
		if err == nil {
			found(nowAnswer{Lacking: &api.NodeName{Cluster: totals.Cluster, Node: totals.Node}})
		}
		return ignoreGone(err)
	})
	return cmp.Or(err, readErr)
}

func nameOfTotals(stem string) api.NodeName {
	text, _ := url.PathUnescape(stem) // addTotals escaped it
	node, cluster, _ := strings.Cut(text, "@")
	return api.NodeName{Cluster: cluster, Node: node}
}
