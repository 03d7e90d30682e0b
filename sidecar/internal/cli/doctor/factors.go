package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/term"
)

// checkFactors reads the files of carbon intensities and prices, as users' commands will.
func (e *exam) checkFactors(now time.Time) {
	settings := e.config.Tariff()
	for _, file := range tariff.Survey(settings) {
		e.checkFactorFile(file)
	}
	rates, err := tariff.Load(settings.Between(now, now))
	for _, q := range []tariff.Quantity{tariff.Carbon, tariff.Cost} {
		present := rates.Of(q, tariff.Use{Joules: 1, Start: now, End: now})
		if err == nil && present.IsSet() && present.Value() == nil {
			e.add(Warn, "factors", "there is no "+q.Noun()+" for the present, so it is unknown for today's jobs",
				"add newer rows to the file, or set a fixed "+q.Noun()+" to stand in for them")
		}
	}
}

func (e *exam) checkFactorFile(file tariff.Extent) {
	check := "factors." + file.Key
	if file.Err != nil {
		e.add(Fail, check, file.Err.Error(), "correct it, or what depends on it is unknown")
		return
	}
	closed := closedToUsers(file.Path)
	if closed == file.Path {
		e.add(Fail, check, "users cannot read the file, so `show` and `report` fail", "chmod 644 "+closed)
		return
	} else if closed != "" {
		e.add(Fail, check, "users cannot enter "+closed+", so `show` and `report` fail", "keep the file elsewhere")
		return
	}
	const stamp = "2006-01-02 15:04 MST"
	detail := fmt.Sprintf("%s has %s from %s to %s", file.Path, term.Count(file.Rows, "value"),
		file.Start.Local().Format(stamp), file.End.Local().Format(stamp))
	if file.Gaps == 0 {
		e.ok(check, "%s", detail)
		return
	}
	const format = "%s, with %s, the first at %s"
	firstGap := file.FirstGap.Local().Format(stamp)
	e.add(Note, check, fmt.Sprintf(format, detail, term.Count(file.Gaps, "gap"), firstGap), "")
}

// closedToUsers is the file, or the nearest folder above it, that keeps other users out. It is empty if none does.
func closedToUsers(path string) string {
	needed := os.FileMode(0o004)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err == nil && info.Mode()&needed == 0 {
			return path
		}
		needed = 0o001
	}
	return ""
}
