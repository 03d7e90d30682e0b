package archive

import (
	"encoding/json"
	"errors"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/api/snapshot"
)

// A summary is the fields of a record that totals need, in a form that is read many times as fast as JSON. Summaries
// only save time: a reader makes them from the records if a pack has none of this version.
//
// The version must change whenever the fields do.
const summaryVersion = "v1"

// summaryKind says which records are summed up, and how fully.
type summaryKind struct {
	Steps  bool // those of the steps, and not of the jobs themselves
	Curves bool
}

// packedKinds are the kinds that a pack holds.
var packedKinds = []summaryKind{{}, {Curves: true}, {Steps: true}}

func (k summaryKind) has(file string) bool { return k.Steps != (stepOfFile(file) == api.JobItself) }

func (k summaryKind) member() string {
	name := "jobs"
	if k.Steps {
		name = "steps"
	}
	if k.Curves {
		name += "-curves"
	}
	return name + "." + summaryVersion
}

// decodeForSummary is json.Unmarshal, but passes over the large fields that no summary has.
func decodeForSummary(content []byte) (*api.Usage, error) {
	var record struct {
		api.Usage
		Snapshot unread `json:"snapshot"`
		Phases   unread `json:"phases"`
	}
	err := json.Unmarshal(content, &record)
	return &record.Usage, err
}

type unread struct{}

func (*unread) UnmarshalJSON([]byte) error { return nil }

// summary is one of a series of summaries, with its fields not yet decoded.
type summary struct {
	job    uint32
	step   []byte // as in the name of the record's file
	fields []byte
}

var errBadSummary = errors.New("a summary in its pack is damaged")

func appendSummary(series []byte, job uint32, step string, record *api.Usage, curves bool) []byte {
	fields := coder{data: make([]byte, 0, 512), curves: curves}
	fields.usage(record)
	return summary{job, []byte(step), fields.data}.appendTo(series)
}

func (s summary) appendTo(series []byte) []byte {
	c := coder{data: series}
	s.code(&c)
	return c.data
}

func (s *summary) code(c *coder) {
	codeInteger(c, &s.job)
	c.bytes(&s.step)
	c.bytes(&s.fields)
}

// cutSummary takes the first summary off a series.
func cutSummary(series []byte) (first summary, rest []byte, err error) {
	c := coder{data: series, reading: true}
	first.code(&c)
	if c.failed {
		return summary{}, nil, errBadSummary
	}
	return first, c.data, nil
}

func (s summary) decode(record *api.Usage) error {
	c := coder{data: s.fields, reading: true}
	c.usage(record)
	if c.failed || len(c.data) > 0 {
		return errBadSummary
	}
	return nil
}

func (c *coder) usage(u *api.Usage) {
	codeText(c, &u.Cluster)
	codeText(c, &u.Node)
	codeInteger(c, &u.Job)
	codeText(c, &u.Step)
	codeInteger(c, &u.Restarts)
	c.time(&u.JobStart)
	codeOptional(c, &u.UID, codeInteger)
	c.time(&u.Start)
	c.time(&u.End)
	c.figure(&u.Joules)
	codeText(c, &u.Basis)
	c.figure(&u.GPUJoules)
	c.figure(&u.HostJoules)
	codeInteger(c, &u.UnmeteredGPUs)
	c.flag(&u.Partial)
	c.flag(&u.Interrupted)
	codeOptional(c, &u.Host, (*coder).host)
	codeList(c, &u.Sensors, (*coder).sensor)
}

func (c *coder) host(h *api.HostUsage) { codeList(c, &h.Parts, (*coder).hostPart) }

func (c *coder) hostPart(p *api.HostPartUsage) {
	codeText(c, &p.Part)
	codeText(c, &p.Source)
	codeText(c, &p.Method)
	c.figure(&p.Joules)
	c.number(&p.GapSeconds)
	c.flag(&p.Doubtful)
	codeList(c, &p.Doubts, (*coder).doubt)
}

func (c *coder) doubt(d *api.Doubt) {
	codeText(c, &d.Cause)
	c.figure(&d.MarginJoules)
}

func (c *coder) sensor(s *api.SensorUsage) {
	codeList(c, &s.Indexes, codeInteger)
	codeText(c, &s.Scope)
	codeText(c, &s.Method)
	c.figure(&s.Joules)
	c.number(&s.GapSeconds)
	c.flag(&s.Doubtful)
	codeList(c, &s.Doubts, (*coder).doubt)
	c.figure(&s.MeanWatts)
	codeList(c, &s.Parts, (*coder).partUsage)
	codeOptional(c, &s.Evidence, (*coder).evidence)
	codeOptional(c, &s.GPU, (*coder).gpu)
	if c.reading || c.curves {
		codeOptional(c, &s.Curve, (*coder).curve)
	} else {
		codeOptional(c, new(lowestOf(s.Curve)), (*coder).curve)
	}
}

// lowestOf cuts a curve down to its lowest known point, with no period. It gives nil if no point is known.
func lowestOf(curve *api.Curve) *api.Curve {
	if curve == nil {
		return nil
	}
	var lowest *float64
	for _, watts := range curve.Watts {
		if watts != nil && (lowest == nil || *watts < *lowest) {
			lowest = watts
		}
	}
	if lowest == nil {
		return nil
	}
	return &api.Curve{Watts: []*float64{lowest}}
}

func (c *coder) partUsage(p *api.PartUsage) {
	codeInteger(c, &p.Index)
	codeInteger(c, &p.Part)
	c.figure(&p.MeanBusyPercent)
	codeInteger(c, &p.BusyReadings)
	codeOptional(c, &p.PeakMemoryBytes, codeInteger)
}

func (c *coder) evidence(e *api.Evidence) {
	codeInteger(c, &e.Size)
	codeInteger(c, &e.SensorSize)
	codeInteger(c, &e.Share)
}

func (c *coder) gpu(g *snapshot.GPU) {
	codeText(c, &g.Vendor)
	codeText(c, &g.Name)
	codeList(c, &g.Parts, (*coder).gpuPart)
}

func (c *coder) gpuPart(p *snapshot.Part) {
	codeText(c, &p.Instance)
	codeInteger(c, &p.MemoryBytes)
}

func (c *coder) curve(curve *api.Curve) {
	c.number(&curve.PeriodSeconds)
	codeList(c, &curve.Watts, (*coder).figure)
}
