package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/wire"
)

func TestTheSidecarsLimitsAreChecked(t *testing.T) {
	const on = "[power]\nenabled = true\n"
	refusing := []api.PowerLimit{{ID: "GPU-1", Problem: "the GPU refused 250 W"}}
	stuck := []api.PowerLimit{{ID: "GPU-1", Problem: "the GPU refused 400 W", By: api.CapByJob}}
	for _, c := range []struct {
		toml  string
		state *api.Power
		want  []string
	}{
		{"", &api.Power{GPUs: refusing}, nil},
		{"", &api.Power{GPUs: stuck}, []string{"warn power limits: GPU-1: the GPU refused 400 W"}},
		{on, nil, []string{"warn power limits: systemctl reload"}},
		{on, &api.Power{Enabled: true, GPUs: []api.PowerLimit{{}}}, []string{"ok power limits: 1 sensor"}},
		{on, &api.Power{Enabled: true, GPUs: refusing, OverWatts: 100},
			[]string{"warn power limits: refused 250 W", "FAIL power limits: 100 W over"}},
	} {
		e, _ := examine(t, c.toml, nil)
		e.checkPower(&api.Status{Power: c.state})
		expectFindings(t, e, c.want...)
	}
}

func TestLimitsThatASidecarLeftAreFound(t *testing.T) {
	const capped = `"gpus": {"GPU-1": {"baseline_milliwatts": 400000, "last_milliwatts": 250000}}}`
	for _, c := range []struct{ file, text, want string }{
		{"power-journal.json", "{" + capped, "FAIL power limits: left 1 GPU limited"},
		{"power-journal.json", `{"settled": true, ` + capped, "warn power limits: --reset-limits"},
		{"power-journal.damaged", "{", "FAIL power limits: was damaged"},
	} {
		e, _ := examine(t, "", nil)
		dir := filepath.Join(e.root, wire.RunDir)
		err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		if err != nil {
			t.Fatal(err)
		}
		e.checkPower(nil)
		expectFindings(t, e, c.want)
	}
}
