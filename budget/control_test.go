package budget_test

import (
	"cmp"
	"testing"
	"time"
)

const ms = time.Millisecond

func TestOverloadedDatabaseRunsNearItsPeak(t *testing.T) {
	for name, sc := range map[string]scenario{
		"from a cold start":      {length: 4 * time.Second},
		"after instant loading":  {preload: true, length: 4 * time.Second},
		"with scheduling noise":  {database: database{noise: 3 * ms}, length: 4 * time.Second},
		"answering in 2 ms":      {database: database{latency: 2 * ms}, rate: 12_000, length: time.Second},
		"answering in 500 ms":    {database: database{latency: 500 * ms}, rate: 500},
		"with a long tail":       {database: database{tail: 0.5}, length: 4 * time.Second},
		"whose capacity halves":  {later: &database{scale: 0.5}, length: 4 * time.Second},
		"behind ten instances":   {instances: 10, knownFleet: true, length: 4 * time.Second},
		"beside a quicker route": {quickShare: 0.5, rate: 3000, length: 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			got, peak := sc.run(t, 1), sc.peak()
			if sc.later != nil {
				peak = (peak + sc.later.peak()) / 2
			}
			share := float64(got.answered) / peak / cmp.Or(sc.length, 10*time.Second).Seconds()
			if share < 0.85 || got.refused > 0 {
				t.Errorf("%.0f%% of the peak, %+v", 100*share, got)
			}
		})
	}
}

func TestConnectionLimitIsSeldomHit(t *testing.T) {
	sc := scenario{database: database{connections: 10}, rate: 3000, length: 4 * time.Second}
	if got := sc.run(t, 1); got.answered < 1600 || got.refused > got.sent/4 {
		t.Errorf("%+v", got)
	}
}

func TestRequestsGetGoodAnswers(t *testing.T) {
	roomy := database{latency: 100 * ms, scale: 1000}
	failing := database{latency: 100 * ms, scale: 1000, broken: 0.3}
	for name, c := range map[string]struct {
		scenario
		want float64
	}{
		"from a healthy origin":      {scenario{database: roomy, instances: 1, rate: 2000}, 0.98},
		"beside steady errors":       {scenario{database: failing, instances: 1, rate: 1000}, 0.65},
		"with popular keys all cold": {scenario{zipf: true, rate: 20_000}, 0.78},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.run(t, 1); float64(got.good) < c.want*float64(got.sent) {
				t.Errorf("want %v of the answers good, got %+v", c.want, got)
			}
		})
	}
}
