package claim

import (
	"strings"
	"testing"
)

func TestEverySpellingOfAClaimIsTheSame(t *testing.T) {
	want := Claim{GPUMemory: 10 << 30, ItemGPUMemory: 512 << 20, MinBatch: 4, MaxBatch: 64, Label: "Net-1.b"}
	for _, text := range []string{
		"gpu-mem=10G,item-gpu-mem=512M,batch=4-64,label=Net-1.b",
		"label=Net-1.b,batch=04-64,item-gpu-mem=512,gpu-mem=10240",
		" GPU-MEM = 10gb , item-gpu-mem=524288KiB,,batch=4-64,label=Net-1.b,\r\n",
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	want = Claim{
		Memory: 1 << 40, ItemMemory: 1024, MinBatch: 8, MaxBatch: 8, Threads: 2, IO: 1, Watts: 300, Class: "train",
	}
	if got, err := Parse("mem=1T,item-mem=1k,batch=8,threads=2,io=1,watts=300,class=train"); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestACapIsInWattsOrPercentAndClaimsNothing(t *testing.T) {
	for text, want := range map[string]Option{
		"power-cap=300":                  {PowerCap: Limit{Watts: 300}},
		"Power-Cap = 300 w":              {PowerCap: Limit{Watts: 300}},
		"power-cap=62.5%,slowdown=2.5":   {PowerCap: Limit{Percent: 62.5}, SlowdownPercent: 2.5},
		"power-cap=100.0001%,slowdown=0": {PowerCap: Limit{Percent: 100}},
		"slowdown=10%":                   {SlowdownPercent: 10},
	} {
		if got, err := ParseOption(text); err != nil || got != want {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func TestAMistakeNamesItsKey(t *testing.T) {
	for text, want := range map[string]string{
		"gpumem=1G":                        `unknown key "gpumem"`,
		"gpu-mem":                          "gpu-mem must be",
		"gpu-mem=1.5G":                     "gpu-mem must be",
		"mem=-1":                           "mem must be",
		"mem=10X":                          "mem must be",
		"mem=9223372036854775808":          "mem must be",
		"item-mem=9999T":                   "item-mem must be",
		"batch=0":                          "batch must be",
		"batch=8-4":                        "batch must be",
		"batch=4-":                         "batch must be",
		"threads=0":                        "threads must be",
		"watts=3e2":                        "watts must be",
		"power-cap":                        "power-cap must be",
		"power-cap=0":                      "power-cap must be",
		"power-cap=0.7":                    "power-cap must be",
		"power-cap=100.5%":                 "power-cap must be",
		"power-cap=1kW":                    "power-cap must be",
		"power-cap=NaN":                    "power-cap must be",
		"power-cap=1000000.5":              "power-cap must be",
		"slowdown=-5":                      "slowdown must be",
		"slowdown=1001":                    "slowdown must be",
		"slowdown=10W":                     "slowdown must be",
		"x":                                "power-cap=WATTS|N%, slowdown=PERCENT",
		"io=1,io=2":                        "io is given twice",
		"label=a b":                        "label must be",
		"class=":                           "class must be",
		"label=" + strings.Repeat("x", 65): "label must be",
		"label=\x1b[2J\n\xff!":             `not "?[2J??!"`,
		"io=1\x00,x":                       "io must be",
		strings.Repeat(",", 512):           "longer than 511",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v", text, err)
		}
	}
}

func FuzzParseOption(f *testing.F) {
	f.Add("gpu-mem=10G, batch=4-64,label=a.b,summary=no,TRACE")
	f.Add("power-cap=62.5%,slowdown=10")
	f.Fuzz(func(t *testing.T, text string) {
		o, err := ParseOption(text)
		if err != nil && strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q gave %q", text, err)
		}
		limit := o.PowerCap
		if min(limit.Watts, limit.Percent) != 0 || limit.Percent > 100 || o.SlowdownPercent < 0 {
			t.Errorf("%q gave %+v", text, o)
		}
		leastSize := min(o.Memory, o.ItemMemory, o.GPUMemory, o.ItemGPUMemory)
		leastCount := min(o.MinBatch, o.MaxBatch-o.MinBatch, o.Threads, o.IO, o.Watts)
		if leastSize < 0 || leastCount < 0 || len(o.Class+o.Label) > 128 {
			t.Errorf("%q gave %+v", text, o)
		}
	})
}
