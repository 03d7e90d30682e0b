package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

const (
	ownerUID = 1001
	adminGID = 500
)

// account is a process's user and groups, as the kernel would report them.
type account struct {
	uid    uint32
	groups []int
}

var (
	root      = account{0, []int{0}}
	owner     = account{ownerUID, []int{100}}
	otherUser = account{1002, []int{100, 0}} // root's group gives no rights
	admin     = account{1003, []int{100, adminGID}}
)

// oneJob is a node and a profiler with step 424242.0 of ownerUID's. Like the real ones, it shows that step only to a
// viewer who may see it, so an answer tells which viewer the server passed on.
type oneJob struct {
	paused   bool
	pauseErr error
}

const jobID = "424242"

func (*oneJob) jobs(viewer api.Viewer) []api.Usage {
	if !viewer.Sees(new(uint32(ownerUID))) {
		return nil
	}
	return []api.Usage{{Job: 424242}}
}

func (n *oneJob) Status(viewer api.Viewer) api.Status {
	return api.Status{Jobs: n.jobs(viewer), Paused: n.paused}
}

func (n *oneJob) Records(viewer api.Viewer, _ api.JobName, _ bool, take func(api.Usage)) error {
	for _, job := range n.jobs(viewer) {
		take(job)
	}
	return nil
}

func (n *oneJob) StepRecords(viewer api.Viewer, name api.JobName, _ api.Steps, live bool, take func(api.Usage)) error {
	return n.Records(viewer, name, live, take)
}

func (n *oneJob) StepNames(viewer api.Viewer, name api.JobName, take func(string)) error {
	return n.Records(viewer, name, false, func(job api.Usage) { take(job.ID()) })
}

func (n *oneJob) Governor(viewer api.Viewer) (state api.Governor, _ <-chan struct{}) {
	for _, job := range n.jobs(viewer) {
		state.Queue = append(state.Queue, api.Entry{Step: job.ID()})
	}
	return state, nil
}

func (n *oneJob) LastGovernor(viewer api.Viewer) (api.Governor, <-chan struct{}) {
	return n.Governor(viewer)
}

func (*oneJob) Try(uid uint32, claim string) ([]api.Trial, error) {
	return []api.Trial{{Decision: api.Decision{Reason: fmt.Sprintf("%s for user %d", claim, uid)}}}, nil
}

func (n *oneJob) Pause() error {
	n.paused = n.pauseErr == nil
	return n.pauseErr
}

func (n *oneJob) Resume() { n.paused = false }

func (n *oneJob) Processes(viewer api.Viewer) (list []api.Process, _ error) {
	for _, job := range n.jobs(viewer) {
		list = append(list, api.Process{Job: job.Job})
	}
	return list, nil
}

func (n *oneJob) Request(viewer api.Viewer, _ api.TraceRequest) (api.Trace, error) {
	if n.jobs(viewer) == nil {
		return api.Trace{}, api.Refusal{Status: http.StatusForbidden}
	}
	return api.Trace{ID: jobID}, nil
}

func (n *oneJob) Trace(viewer api.Viewer, _ string, _ bool, _ ...int) (api.Trace, error) {
	if n.jobs(viewer) == nil {
		return api.Trace{}, api.Refusal{Status: http.StatusNotFound}
	}
	return api.Trace{ID: jobID}, nil
}

func (a account) caller(adminGroup int) caller {
	conn := userConn{user: newUser(), uid: a.uid, groups: a.groups}
	return conn.caller(adminGroup)
}

// ask sends a request such as "GET /v1/status" through the status socket's handlers.
func (a account) ask(t *testing.T, node *oneJob, route string) (code int, body string) {
	method, target, _ := strings.Cut(route, " ")
	ctx := context.WithValue(t.Context(), callerKey{}, a.caller(adminGID))
	request := httptest.NewRequestWithContext(ctx, method, target, strings.NewReader("{}"))
	answer := httptest.NewRecorder()
	limitPerUser(routes(node, node)).ServeHTTP(answer, request)
	return answer.Code, answer.Body.String()
}

func TestEveryRouteShowsAJobOnlyToItsOwnerAdminsAndRoot(t *testing.T) {
	for route, otherUsersCode := range map[string]int{
		"GET /v1/status":                       http.StatusOK,
		"GET /v1/jobs/424242":                  http.StatusOK,
		"GET /v1/jobs/424242?live=true":        http.StatusOK,
		"GET /v1/jobs/424242?step=0":           http.StatusOK,
		"GET /v1/jobs/424242/steps":            http.StatusOK,
		"GET /v1/governor":                     http.StatusOK,
		"GET /v1/governor?generation=0&wait=0": http.StatusOK,
		"GET /metrics":                         http.StatusOK,
		"GET /v1/processes":                    http.StatusOK,
		"POST /v1/traces":                      http.StatusForbidden,
		"GET /v1/traces/x":                     http.StatusNotFound,
		"DELETE /v1/traces/x":                  http.StatusNotFound,
	} {
		for _, allowed := range []account{owner, admin, root} {
			code, body := allowed.ask(t, &oneJob{}, route)
			if code != http.StatusOK || !strings.Contains(body, jobID) {
				t.Errorf("%s gave user %d %d: %.200s", route, allowed.uid, code, body)
			}
		}
		code, body := otherUser.ask(t, &oneJob{}, route)
		if code != otherUsersCode || strings.Contains(body, jobID) {
			t.Errorf("%s gave another user %d: %.200s", route, code, body)
		}
	}
}

func TestOnlyRootMayPauseAndResume(t *testing.T) {
	for route, paused := range map[string]bool{"POST /v1/pause": true, "POST /v1/resume": false} {
		node := &oneJob{paused: !paused}
		for _, refused := range []account{owner, otherUser, admin} {
			code, _ := refused.ask(t, node, route)
			if code != http.StatusForbidden || node.paused == paused {
				t.Errorf("%s gave user %d %d, and left %+v", route, refused.uid, code, node)
			}
		}
		code, body := root.ask(t, node, route)
		if code != http.StatusOK || !strings.Contains(body, fmt.Sprintf(`"paused":%v`, paused)) {
			t.Errorf("%s gave root %d: %s", route, code, body)
		}
	}
}

func TestAGetDoesNotPause(t *testing.T) {
	node := &oneJob{}
	code, _ := root.ask(t, node, "GET /v1/pause")
	if code != http.StatusMethodNotAllowed || node.paused {
		t.Errorf("got %d, and %+v", code, node)
	}
}

func TestAPauseThatFailsSaysWhy(t *testing.T) {
	code, body := root.ask(t, &oneJob{pauseErr: errors.New("a read hangs")}, "POST /v1/pause")
	if code != http.StatusConflict || !strings.Contains(body, "a read hangs") {
		t.Errorf("got %d: %s", code, body)
	}
}

func TestATrialIsForTheUserWhoAsks(t *testing.T) {
	_, body := otherUser.ask(t, &oneJob{}, "GET /v1/governor/try?claim=io")
	if !strings.Contains(body, "io for user 1002") {
		t.Error(body)
	}
}

func TestWithNoAdminGroupOnlyRootSeesEveryJob(t *testing.T) {
	if admin.caller(-1).Admin || otherUser.caller(-1).Admin || !root.caller(-1).Admin {
		t.Error("someone else does, or root does not")
	}
}

func TestTheMetricsPortServesOnlyMetricsAndOnlyWhatItsViewerSees(t *testing.T) {
	for viewer, showsJob := range map[api.Viewer]bool{api.Nobody: false, {UID: api.Nobody.UID, Admin: true}: true} {
		listener, dial := listen(t)
		go func() { _ = ServeMetrics(t.Context(), listener, &oneJob{}, viewer, zap.NewNop()) }()
		ask := func(route string) string {
			conn := dial()
			fmt.Fprintf(conn, "%s HTTP/1.0\r\n\r\n", route)
			answer, _ := io.ReadAll(conn)
			return string(answer)
		}
		metrics := ask("GET /metrics")
		if !strings.Contains(metrics, "stepwatt_paused 0") || strings.Contains(metrics, jobID) != showsJob {
			t.Errorf("%+v got %s", viewer, metrics)
		}
		for _, route := range []string{"GET /v1/status", "GET /v1/jobs/424242", "POST /v1/pause"} {
			answer := ask(route)
			if !strings.Contains(answer, "404 Not Found") {
				t.Errorf("%s gave %s", route, answer)
			}
		}
	}
}

func TestTheKernelSaysWhoIsOnTheStatusSocket(t *testing.T) {
	listener, dial := listen(t)
	users := &userListener{UnixListener: listener, users: map[uint32]*user{}}
	defer func() { _ = users.Close() }()
	dial()
	accepted, err := users.Accept()
	if err != nil {
		t.Fatal(err)
	}
	conn := accepted.(*userConn)
	supplementary, _ := os.Getgroups()
	groups := slices.Concat(supplementary, []int{os.Getegid()})
	if int(conn.uid) != os.Geteuid() || !slices.Equal(conn.groups, groups) {
		t.Errorf("got user %d in %v, want %d in %v", conn.uid, conn.groups, os.Geteuid(), groups)
	}

	_ = conn.Close()
	_ = conn.Close()
	if conn.conns != 0 {
		t.Errorf("the user is left with %d connections", conn.conns)
	}
}

// pluginEvents is a node that tells what the plugin socket asks of it.
type pluginEvents chan string

func (events pluginEvents) Connect(pid int) func() {
	events <- fmt.Sprint("connect ", pid)
	return func() { events <- fmt.Sprint("hang up ", pid) }
}

func (events pluginEvents) Serve(pid int, _ wire.Request, _ func(wire.Reply)) wire.Reply {
	events <- fmt.Sprint("serve ", pid)
	return wire.Reply{}
}

func TestTheKernelSaysWhichProcessIsOnThePluginSocket(t *testing.T) {
	listener, dial := listen(t)
	events := make(pluginEvents, 10)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		ServePlugins(ctx, listener, events, zap.NewNop())
		close(events)
	}()
	conn := dial().(*net.UnixConn)
	_ = wire.Write(conn, wire.Request{})
	_ = conn.CloseWrite()
	_, _ = io.ReadAll(conn) // until the server has hung up too
	stop()

	var got []string
	for event := range events {
		got = append(got, event)
	}
	want := fmt.Sprintf("connect %[1]d, serve %[1]d, hang up %[1]d", os.Getpid())
	if strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}
