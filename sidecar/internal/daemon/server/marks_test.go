package server

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// notebook keeps each process's marks once, as a step's log does.
type notebook struct {
	mu       sync.Mutex
	marks    []api.PhaseMark
	serials  map[int]uint64
	failures int // how many more requests are taken, but answered with an error
}

func (n *notebook) MarkPhases(_ uint32, pid int, marks []api.PhaseMark) (api.MarksTaken, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, mark := range marks {
		if mark.Serial == 0 || mark.Serial > n.serials[pid] {
			n.marks = append(n.marks, mark)
			n.serials[pid] = mark.Serial
		}
	}
	n.failures--
	if n.failures >= 0 {
		return api.MarksTaken{}, os.ErrDeadlineExceeded
	}
	return api.MarksTaken{}, nil
}

func (*notebook) Marked(_ uint32, _ int, id string) (api.Marked, bool, error) {
	return api.Marked{Settled: true, Joules: new(42.0)}, id == "0", nil
}

// totals counts the phases with a name, and adds up their counts of n.
func (n *notebook) totals(name string) (times int, count float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, mark := range n.marks {
		if mark.Name == name {
			times += max(1, mark.Untimed)
			count += mark.Counts["n"]
		}
	}
	return times, count
}

func serveNotebook(t *testing.T, failures int) (book *notebook, socket string) {
	book = &notebook{serials: map[int]uint64{}, failures: failures}
	listener, _ := listen(t)
	go func() { _ = ServeMarks(t.Context(), listener, book) }()
	return book, listener.Addr().String()
}

// python runs a program with the module, and gives what it printed and what it warned of.
func python(t *testing.T, socket, program string) (printed string, warnings []string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "python3", "-B", "-c", "import os, time, stepwatt\n"+program)
	command.Env = append(os.Environ(), "PYTHONPATH=../../../python", api.SocketVariable+"="+socket)
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	isNewline := func(r rune) bool { return r == '\n' }
	return strings.TrimSpace(string(stdout)), strings.FieldsFunc(stderr.String(), isNewline)
}

const twoEpochs = `
for _ in range(2):
    with stepwatt.phase("epoch", n=5) as p:
        time.sleep(0.2)
        print(p.joules, end=" ")
    print(p.joules, end=" ")`

func TestPythonGetsItsJoulesThroughABriefOutage(t *testing.T) {
	t.Parallel()
	book, socket := serveNotebook(t, 1)
	printed, warnings := python(t, socket, twoEpochs)
	times, count := book.totals("epoch")
	if printed != "None 42.0 None None" || len(warnings) > 0 || times != 2 || count != 10 {
		t.Errorf("got %q and %q, and %d phases with %g", printed, warnings, times, count)
	}
}

func TestPythonWarnsOnceAndGoesOnWithNoSidecarOrAHungOne(t *testing.T) {
	t.Parallel()
	hung, _ := listen(t)
	defer func() { _ = hung.Close() }()
	for _, socket := range []string{filepath.Join(t.TempDir(), "no", "socket"), hung.Addr().String()} {
		printed, warnings := python(t, socket, twoEpochs)
		if printed != "None None None None" || len(warnings) != 1 || !strings.Contains(warnings[0], socket) {
			t.Errorf("got %q and %q", printed, warnings)
		}
	}
}

func TestPythonKeepsEveryCountOfAFloodAndOfItsChildren(t *testing.T) {
	t.Parallel()
	book, socket := serveNotebook(t, 0)
	_, warnings := python(t, socket, `
import multiprocessing
def work():
    with stepwatt.phase("child", n=1):
        pass
with stepwatt.phase("outer"):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    for _ in range(20000):
        with stepwatt.phase("batch", n=2):
            pass`)
	for name, want := range map[string]int{"outer": 1, "child": 1, "batch": 20000} {
		times, _ := book.totals(name)
		if times != want {
			t.Errorf("%s came %d times, with the warnings %q", name, times, warnings)
		}
	}
	_, count := book.totals("batch")
	if count != 40000 {
		t.Errorf("the counts add up to %g", count)
	}
}

func TestPythonLeavesOutWhatIsWrongAndPassesOnTheProgramsErrors(t *testing.T) {
	t.Parallel()
	book, socket := serveNotebook(t, 0)
	printed, warnings := python(t, socket, `
try:
    with stepwatt.phase("\x1b"), stepwatt.phase("época", n=3, loss=float("nan"), name="x"):
        raise KeyError
except KeyError:
    print("raised")`)
	_, count := book.totals("época")
	if printed != "raised" || len(warnings) != 2 || count != 3 {
		t.Errorf("got %q, %q and %g", printed, warnings, count)
	}
}

func TestMarksHaveABudgetOfTheirOwnAndSayWhatIsWrong(t *testing.T) {
	mux := http.NewServeMux()
	markRoutes(mux, &notebook{serials: map[int]uint64{}})
	post := func(c caller, body string) *httptest.ResponseRecorder {
		ctx := context.WithValue(t.Context(), callerKey{}, c)
		answer := httptest.NewRecorder()
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, marksRoute, strings.NewReader(body))
		limitPerUser(mux)(answer, request)
		return answer
	}
	flooder := caller{Viewer: api.Viewer{UID: 1}, user: newUser()}
	flooder.markTokens.SetLimit(1)
	batch := "[" + strings.Repeat(`{"name":"a"},`, 999) + `{"end":true}]`
	taken := 0
	for taken < 100 && post(flooder, batch).Code == http.StatusOK {
		taken++
	}
	if taken == 0 || taken > marksAtOnce/1000 || flooder.tokens.Tokens() < tokensAtOnce {
		t.Errorf("%d batches were taken, and left %g tokens for other routes", taken, flooder.tokens.Tokens())
	}

	other := caller{Viewer: api.Viewer{UID: 2}, user: newUser()}
	for body, want := range map[string]string{
		`{"name":"a"}`:                      "{}",
		`{"name":"a","job":7}`:              "unknown field",
		`{"name":"a"} {"name":"b"}`:         "one mark",
		`{"name":"a\n"}`:                    "printable",
		`{"name":"a","counts":{"n":-1}}`:    "from 0",
		`{"name":"a","end":true}`:           "not both",
		strings.Repeat(" ", 17<<10) + batch: "16 KiB",
	} {
		answer := post(other, body).Body.String()
		if !strings.Contains(answer, want) {
			t.Errorf("%.40s: got %s", body, answer)
		}
	}
}

func TestAPythonPhaseCanBeCopiedAndPickledWithACheckpoint(t *testing.T) {
	t.Parallel()
	book, socket := serveNotebook(t, 0)
	printed, warnings := python(t, socket, `
import copy, pickle
with stepwatt.phase("epoch", n=5) as p:
    time.sleep(0.2)
    early = copy.deepcopy(p)
print(early.joules, p.joules, pickle.loads(pickle.dumps(p)).joules)`)
	times, count := book.totals("epoch")
	if printed != "None 42.0 42.0" || len(warnings) > 0 || times != 1 || count != 5 {
		t.Errorf("got %q and %q, and %d phases with %g", printed, warnings, times, count)
	}
}
