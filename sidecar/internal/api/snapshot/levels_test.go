package snapshot

import (
	"slices"
	"testing"
	"time"
)

func TestLevelsKeepZeroApartFromUnknown(t *testing.T) {
	var levels Levels
	for _, reading := range [][2]int32{{1100, 0}, {2900, 80}, {2950, 40}, {4100, 100}, {8000, 0}} {
		levels.Add(time.Duration(reading[0])*time.Millisecond, reading[1])
	}
	want := []int32{0, 0, 60, 100, 100, UnknownLevel, UnknownLevel, UnknownLevel, 0}
	if !slices.Equal(levels.Means, want) {
		t.Errorf("got %v, want %v", levels.Means, want)
	}
}

func TestLevelsStayBoundedAndKeepTheirShape(t *testing.T) {
	var levels Levels
	const seconds = 4096
	for second := range seconds {
		levels.Add(time.Duration(second)*time.Second, int32(100*(2*second/seconds)))
	}
	want := slices.Concat(slices.Repeat([]int32{0}, MaxLevels/2), slices.Repeat([]int32{100}, MaxLevels/2))
	if levels.Period != 64*time.Second || !slices.Equal(levels.Means, want) {
		t.Errorf("got %v of %v each", levels.Means, levels.Period)
	}
}
