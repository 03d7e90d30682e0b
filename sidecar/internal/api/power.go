package api

import (
	"errors"
	"time"
)

// CapOrigin says who asked for a limit.
type CapOrigin string

// The origins.
const (
	CapByJob       CapOrigin = "job"       // --stepwatt
	CapByPartition CapOrigin = "partition" // the site's default
	CapByBudget    CapOrigin = "budget"    // the site's budget for the node
)

// Cap is a limit that held on one sensor while a job or a step ran, or one that was asked for and did not.
type Cap struct {
	Sensor        string    `json:"sensor"`
	By            CapOrigin `json:"by"`
	Watts         *float64  `json:"watts,omitempty"` // the power limit that held
	AskedWatts    *float64  `json:"asked_watts,omitempty"`
	BaselineWatts *float64  `json:"baseline_watts,omitempty"`
	// SlowdownPercent is the bound that was asked for, and CeilingMHz the clock ceiling that held for it.
	SlowdownPercent float64 `json:"slowdown_percent,omitempty"`
	CeilingMHz      int     `json:"ceiling_mhz,omitempty"`
	Seconds         float64 `json:"seconds"`           // in all; 0 if it never held
	Problem         string  `json:"problem,omitempty"` // why what was asked for did not hold
}

// Power is the state of the node's limits.
type Power struct {
	Enabled     bool         `json:"enabled"`
	BudgetWatts *float64     `json:"budget_watts"`          // the bound on the sum of the limits; null for none
	BudgetUntil time.Time    `json:"budget_until,omitzero"` // when a temporary one ends
	OverWatts   float64      `json:"over_watts"`            // by how much the limits exceed the budget
	GPUs        []PowerLimit `json:"gpus"`
}

// PowerLimit is one sensor's limit.
type PowerLimit struct {
	ID            string    `json:"id"`
	BaselineWatts *float64  `json:"baseline_watts"` // the admin's own limit
	FloorWatts    *float64  `json:"floor_watts"`
	LimitWatts    *float64  `json:"limit_watts"`
	Watts         *float64  `json:"watts"` // what it last drew
	CeilingMHz    int       `json:"ceiling_mhz,omitempty"`
	By            CapOrigin `json:"by,omitempty"` // none at the baseline
	Problem       string    `json:"problem,omitempty"`
}

// BudgetRequest is the body of POST /v1/power/limit. It has one of Watts, Percent and Off.
type BudgetRequest struct {
	Watts   float64   `json:"watts,omitempty"`
	Percent float64   `json:"percent,omitempty"` // of the sum of the baselines
	Off     bool      `json:"off,omitempty"`
	Until   time.Time `json:"until,omitzero"` // none for no end
	DryRun  bool      `json:"dry_run,omitempty"`
}

// Check says what is wrong with the request, if anything is.
func (r BudgetRequest) Check() error {
	const mostWatts = 1_000_000
	inWatts := r.Watts >= 1 && r.Watts <= mostWatts && r.Percent == 0
	inPercent := r.Percent >= 1 && r.Percent <= 100 && r.Watts == 0
	switch {
	case r.Off && (r.Watts != 0 || r.Percent != 0 || !r.Until.IsZero()):
		return errors.New("off ends the budget at once, and takes no limit and no time")
	case !r.Off && !inWatts && !inPercent:
		return errors.New("a budget needs one of watts from 1 to 1000000, percent from 1 to 100, and off")
	default:
		return nil
	}
}
