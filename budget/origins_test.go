package budget_test

import (
	"cmp"
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/snowshedtest"
)

var runs = flag.Int("runs", 0, "how many times TestAgainstTheBestFixedLimit runs each origin")

// Overloaded origins get two or three times the requests that they can answer.
var origins = []trial{
	{name: "usual", model: snowshedtest.Database(), rate: 3000},
	{name: "2ms", model: database(2*ms, 20, 0), rate: 20_000, length: 3 * time.Second},
	{name: "500ms", model: database(500*ms, 20, 0), rate: 120},
	{name: "tenth", model: database(20*ms, 2, 0), rate: 300},
	{name: "tenfold", model: database(20*ms, 200, 0), rate: 20_000, length: 3 * time.Second},
	{name: "tail", model: database(20*ms, 20, 0.5), rate: 2500},
	{name: "heavy-tail", model: database(20*ms, 20, 1), rate: 1800},
	{name: "halves", model: snowshedtest.Database(), later: database(20*ms, 10, 0), rate: 3000},
	{name: "ten", model: snowshedtest.Database(), rate: 3000, instances: 10},
	{name: "ten-strangers", model: snowshedtest.Database(), rate: 3000, instances: 10, strangers: true},
	{name: "ten-tail", model: database(20*ms, 20, 0.7), rate: 2400, instances: 10},
	{name: "connections", model: model{Latency: 20 * ms, Connections: 10}, rate: 1500},
	{name: "healthy-tail", model: model{Latency: 50 * ms, Tail: 0.7}, rate: 2000, instances: 1},
	{name: "healthy-heavy-tail", model: model{Latency: 50 * ms, Tail: 1}, rate: 2000, instances: 1},
	{name: "healthy-slows", model: model{Latency: 20 * ms}, later: model{Latency: 100 * ms}, rate: 2000, instances: 1},
	{name: "healthy-tail-slows", model: model{Latency: 20 * ms, Tail: 0.7}, later: model{Latency: 100 * ms, Tail: 0.7}, rate: 2000, instances: 1},
}

// This is the measurement in docs/budget.md. It takes minutes, so it runs only when asked:
//
//	go test ./budget -run BestFixed -v -runs 11
func TestAgainstTheBestFixedLimit(t *testing.T) {
	if *runs <= 0 {
		t.Skip("needs -runs")
	}
	for _, tr := range origins {
		t.Run(tr.name, func(t *testing.T) {
			limit, best := bestFixed(t, tr)
			shares, refused := make([]float64, *runs), 0
			for i := range shares {
				report := tr.run(t, budget.Config{})
				shares[i], refused = 100*float64(report.Good)/float64(best), max(refused, report.Refused)
			}
			slices.Sort(shares)
			median := shares[len(shares)/2]
			t.Logf("median %.1f%% and worst %.1f%% of a fixed limit of %d; at most %d refused", median, shares[0], limit, refused)
			if median < 85 {
				t.Error("want a median of 85% or more")
			}
		})
	}
}

// bestFixed returns the limit for each instance that gives the most good answers, and their number.
func bestFixed(t *testing.T, tr trial) (limit, good int) {
	t.Helper()
	for _, n := range fixedLimits(tr) {
		if got := tr.run(t, budget.Config{Fixed: true, MaxInFlight: n}).Good; got > good {
			limit, good = n, got
		}
	}
	return limit, good
}

// fixedLimits returns limits that come to between half and twice what the origin can work on.
func fixedLimits(tr trial) (limits []int) {
	room := cmp.Or(tr.model.Capacity, tr.model.Connections)
	if room == 0 {
		return []int{10_000}
	}
	for quarters := 2; quarters <= 8; quarters++ {
		limits = append(limits, max(1, room*quarters/4/tr.size()))
	}
	return slices.Compact(limits)
}
