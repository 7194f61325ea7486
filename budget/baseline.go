package budget

import "math"

const (
	// firstCalls is the fewest calls that make a first baseline.
	firstCalls = 10

	// memory is what the old baseline weighs against a probe's calls, in windows.
	memory = 0.4
)

// An average is of the logarithms of some calls' latencies.
type average struct {
	mean  float64
	count float64
}

func (a average) plus(b average) average {
	count := a.count + b.count
	return average{a.mean + (b.mean-a.mean)*b.count/count, count}
}

// A baseline is a route's latency without queueing. It comes from its first calls, and then from probes.
//
// Both choose calls by when they began. The first to finish are the quick ones, and a baseline made
// of those would throttle a healthy origin with a long tail.
type baseline struct {
	average

	first   int     // the ordinal of its first call
	weight  float64 // of the first calls together
	settled bool

	probe   int
	probed  average // that probe's calls so far
	earlier average // the baseline before them

	suspect bool // it seems too low, so the next probe may raise it freely
	free    bool // the present probe may
}

// forming reports whether the call with that ordinal is one of the first.
func (b *baseline) forming(ordinal int, window float64) bool {
	if b.count == 0 {
		b.first = ordinal
	}
	return !b.settled && float64(ordinal-b.first) < max(firstCalls, 2.5*window)
}

// form adds one of the first calls. A lighter load is nearer the truth.
func (b *baseline) form(x, load float64) {
	b.weight += 1 / load
	b.mean += (x - b.mean) / load / b.weight
	b.count++
}

// measure adds a probe's call. The baseline rises only slowly unless it was suspect, since a probe
// that the other instances missed always reads high.
func (b *baseline) measure(x float64, probe int, window, spread float64) {
	if probe > b.probe {
		b.probe, b.probed, b.earlier = probe, average{}, average{b.mean, min(b.count, memory*window)}
		b.settled, b.free, b.suspect = true, b.suspect || b.count == 0, false
	}
	b.probed = b.probed.plus(average{x, 1})
	b.average = b.earlier.plus(b.probed)
	if !b.free {
		b.mean = min(b.mean, b.earlier.mean+riseMargin.at(spread))
	}
}

func (b *baseline) lower(to float64) {
	if to < b.mean {
		b.mean, b.earlier.mean = to, min(to, b.earlier.mean)
	}
}

func (b *baseline) replace(a average) {
	b.average, b.earlier, b.probed, b.settled = a, a, average{}, true
}

// doubtful reports whether the baseline needs confirming soon.
func (b *baseline) doubtful(spread float64) bool {
	return b.suspect || math.Abs(b.mean-b.earlier.mean) > precision || spread > precision
}
