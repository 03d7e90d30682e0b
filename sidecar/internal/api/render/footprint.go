package render

import (
	"slices"
	"time"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/tariff"
)

// uses spread the run's energy over time. Each list is nil if that energy is unknown, or if it had no GPUs but a host.
func (r Run) uses() (gpus, host []tariff.Use) {
	for _, record := range r.Records {
		gpus = append(gpus, record.GPUUses()...)
		host = append(host, record.HostUses()...)
	}
	if r.hostOnly() {
		gpus = nil
	}
	return gpus, host
}

const costLabel = "Cost"

// currency is that of the GPUs' cost.
func (r Run) currency(rates tariff.Tariff) string {
	gpus, _ := r.uses()
	return rates.Of(tariff.Cost, gpus...).Currency()
}

// footprint has the run's carbon and cost, as far as the site has set their factors. Each one's number is the GPUs'.
func (r Run) footprint(rates tariff.Tariff) facts {
	return append(r.converted("Carbon", rates, tariff.Carbon), r.converted(costLabel, rates, tariff.Cost)...)
}

// converted is one fact about the run's joules in another unit, or none if it has no factor or no joules.
func (r Run) converted(label string, rates tariff.Tariff, q tariff.Quantity) facts {
	gpuUses, hostUses := r.uses()
	gpus := rates.Of(q, gpuUses...)
	all := rates.Of(q, slices.Concat(gpuUses, hostUses)...)
	var text string
	switch {
	case !all.IsSet():
		return nil
	case all.Value() == nil:
		return facts{{Label: label, Text: all.String() + ", " + all.Basis()}}
	case gpuUses == nil:
		return facts{{Label: label, Text: all.String() + " for " + r.coverage() + ", " + all.Basis()}}
	case hostUses != nil:
		text = gpus.String() + " for the GPUs, or " + all.String() + " with " + r.coverage() + ","
	case r.hasHost():
		text = gpus.String() + " for the GPUs,"
	default:
		text = gpus.String()
	}
	return facts{{label, text + " " + all.Basis(), gpus.Value()}}
}

// Record is a record as `show --json` and `run --json` give it. It can be read back as an api.Usage.
type Record struct {
	api.Usage
	Footprint api.Footprint `json:"footprint"`
}

// RecordsWithFootprints is Records, with each one's footprint.
func RecordsWithFootprints(runs []Run, rates tariff.Tariff) []Record {
	records := []Record{}
	for _, record := range Records(runs) {
		records = append(records, WithFootprint(record, rates))
	}
	return records
}

// TimeOf encloses all the time of the runs and of their steps. It copies no records, as there may be very many.
func TimeOf(runs ...Run) (start, end time.Time) {
	include := func(from, until time.Time) {
		if !from.IsZero() && (start.IsZero() || from.Before(start)) {
			start = from
		}
		if until.After(end) {
			end = until
		}
	}
	for _, r := range runs {
		if len(r.Records) > 0 {
			include(r.span())
		}
		include(TimeOf(r.Steps...))
	}
	return start, end
}

// WithFootprint adds the kWh, the carbon and the cost to a record.
func WithFootprint(record api.Usage, rates tariff.Tariff) Record {
	return Record{record, record.Footprint(rates)}
}
