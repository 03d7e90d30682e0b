package config

import (
	"fmt"

	"github.com/stepwatt/stepwatt/cgo/claim"
	"github.com/stepwatt/stepwatt/sidecar/internal/base/units"
	"github.com/stepwatt/stepwatt/sidecar/internal/power"
)

// powerPartitionsKey names the section that has a default cap for each of the site's partitions.
const powerPartitionsKey = "power.partitions"

// Power is the [power] section.
type Power struct {
	power.Settings
	Partitions map[string]power.Amount // the cap of a job that asks for none
}

func (c *Config) powerKeys() map[string]setter {
	p := &c.Power
	return map[string]setter{
		"power.enabled":        boolean(&p.Enabled),
		"power.allow_slowdown": boolean(&p.AllowSlowdown),
		"power.node_cap_watts": limit(&p.NodeCap, units.Watt),
		"power.least_cap":      powerCap(&p.LeastCap),
	}
}

func (c *Config) partitionCap(name string) setter {
	return func(value any) error {
		var amount power.Amount
		setAmount := powerCap(&amount)
		err := setAmount(value)
		if c.Power.Partitions == nil {
			c.Power.Partitions = map[string]power.Amount{}
		}
		c.Power.Partitions[name] = amount
		return err
	}
}

// powerCap takes what the job option's power-cap does, or 0 for none.
func powerCap(target *power.Amount) setter {
	return func(value any) error {
		text := fmt.Sprint(value)
		parsed, ok := claim.ParseLimit(text)
		if !ok && text != "0" {
			return refuse(value, `watts such as 250, a percentage from "1%%" to "100%%", or 0 for none`)
		}
		*target = power.AmountOf(parsed.Watts, parsed.Percent)
		return nil
	}
}
