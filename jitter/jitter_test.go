package jitter_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/jitter"
)

// wantEven checks that draws stay within a range and fall evenly across it.
func wantEven(t *testing.T, low, high time.Duration, draw func() time.Duration) {
	t.Helper()
	var tenths [10]int
	for range 10_000 {
		d := draw()
		if d < low || d > high {
			t.Fatalf("drew %v, want %v to %v", d, low, high)
		}
		tenths[(d-low)*10/(high-low+1)]++
	}
	for _, n := range tenths {
		if n < 700 || n > 1300 { // ten standard deviations
			t.Fatalf("draws from %v to %v fell unevenly: %v", low, high, tenths)
		}
	}
}

func TestDrawsFillTheirRangeEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const s = time.Second
		due := time.Now().Add(time.Hour)
		wantEven(t, 60*s, 70*s, func() time.Duration { return jitter.Add(60*s, 10*s) })
		wantEven(t, 0, 9, func() time.Duration { return jitter.Add(0, 9) })
		wantEven(t, 3600*s, 4200*s, func() time.Duration { return jitter.TTL(time.Hour) })
		wantEven(t, 3000*s, 3600*s, func() time.Duration { return jitter.Shorten(time.Hour) })
		wantEven(t, 0, 600*s, func() time.Duration { return jitter.After(due, 600*s).Sub(due) })
		wantEven(t, 3600*s, 3660*s, func() time.Duration { return jitter.Until(due, 60*s) })
	})
}

func TestExtremesNeverChangeALifetimesMeaning(t *testing.T) {
	extremes := []time.Duration{math.MinInt64, -time.Hour, -1, 0, 1, time.Hour, math.MaxInt64 - 1, math.MaxInt64}
	for _, base := range extremes {
		longer, shorter := jitter.TTL(base), jitter.Shorten(base)
		if base <= 0 && (longer != base || shorter != base) || base > 0 && (longer < base || shorter > base || shorter <= 0) {
			t.Errorf("%v is lengthened to %v and shortened to %v", base, longer, shorter)
		}
		for _, spread := range extremes {
			if got := jitter.Add(base, spread); got < base || (base < 0 || spread <= 0) && got != base {
				t.Errorf("Add(%v, %v) = %v", base, spread, got)
			}
			if got := jitter.Until(time.Now().Add(base), spread); got < time.Millisecond {
				t.Errorf("Until(now + %v, %v) = %v", base, spread, got)
			}
		}
	}
}
