package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/daemon/config"
)

func TestTheFilesOfFactorsAreRead(t *testing.T) {
	const hours = "2026-01-01T00:00Z,1\n2026-01-01T01:00Z,2\n"
	now := time.Date(2026, 1, 1, 1, 30, 0, 0, time.UTC)
	for _, c := range []struct {
		text, more string
		mode       os.FileMode
		want, says string
	}{
		{hours, "", 0o644, "ok", "has 2 values from 202"},
		{hours + "2026-01-01T05:00Z,2", "", 0o644, "note", "with 1 gap, the first at"},
		{hours + "x,2", "", 0o644, "FAIL", `prices.csv:3: "x" is not a time`},
		{hours, "", 0o640, "FAIL", "users cannot read"},
		{"2026-01-01T00:00Z,1", "", 0o644, "ok warn", "there is no price for the present"},
		{"2026-01-01T00:00Z,1", "factors.price_per_kwh = 1", 0o644, "ok", "has 1 value"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "prices.csv")
		for _, err := range []error{
			os.WriteFile(path, []byte(c.text), 0o600), os.Chmod(path, c.mode),
			os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755),
			os.WriteFile(dir+"/toml", fmt.Appendf(nil, "factors.price_file = %q\n%s", path, c.more), 0o600),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		cfg, err := config.Load(dir + "/toml")
		e := &exam{config: cfg}
		e.checkFactors(now)
		var verdicts []string
		for _, finding := range e.findings {
			verdicts = append(verdicts, finding.Verdict)
		}
		if err != nil || strings.Join(verdicts, " ") != c.want || !strings.Contains(fmt.Sprint(e.findings), c.says) {
			t.Errorf("%q gave %v, %v", c.text, e.findings, err)
		}
	}
}
