package budget

import (
	"math"
	"time"
)

const (
	// slack is added to every latency, so that scheduling noise doesn't read as a slowdown of a quick route.
	slack = 2 * time.Millisecond

	// instantLatency is the latency below which calls put no measurable load on an origin.
	instantLatency = time.Millisecond

	// precision is the relative error that averages aim for. A noisy route averages more calls.
	precision = 0.1

	longestWindow = 64
	quickWindow   = 6
	firstCalls    = 10 // the fewest calls that make a first baseline

	// outlier bounds the pull of one call on the averages, as a logarithm.
	outlier = 2.5

	// doubtfulSlowdown is more than the limit allows for long, unless the baseline is out of date.
	doubtfulSlowdown = 2.5
)

// latencies tracks one route. It averages logarithms, which a long tail doesn't drag about.
type latencies struct {
	recent   float64 // the latency now
	baseline float64 // the latency without queueing
	last     float64
	jitter   float64 // mean difference between successive calls, which a trend hardly moves
	calls    float64 // calls seen since the route was last instant
	settled  bool    // the first baseline is complete
	weight   float64 // of the calls in the first baseline
	probe    int     // the last probe
	stale    bool    // the baseline was out of date when that probe began
	load     float64 // of the last call outside a probe
	goodLoad float64 // of the last such call that met the target
	before   float64 // the baseline before that probe
}

func logOf(d time.Duration) float64 { return math.Log(float64(d + slack)) }

func (l *latencies) typical() time.Duration {
	return max(0, time.Duration(math.Exp(l.recent))-slack)
}

func (l *latencies) instant() bool { return l.recent < logOf(instantLatency) }

func (l *latencies) slowdown() float64 { return math.Exp(l.recent - l.baseline) }

// doubtful reports whether the baseline needs confirming soon.
func (l *latencies) doubtful() bool {
	return math.Abs(l.baseline-l.before) > 2*precision || l.outOfDate()
}

// outOfDate reports whether cutting the load has failed to bring latency back.
func (l *latencies) outOfDate() bool {
	slowdown := l.slowdown()
	return slowdown > targetSlowdown && 2*l.load < l.goodLoad || slowdown > doubtfulSlowdown && l.load < 3
}

// window is how many calls an average needs to reach the precision.
func (l *latencies) window() float64 {
	return min(longestWindow, max(2, l.jitter*l.jitter/(2*precision*precision)))
}

func (l *latencies) observe(latency time.Duration, t ticket) {
	x := logOf(latency)
	l.calls++
	if l.calls > 1 {
		x = min(x, l.recent+outlier)
		l.jitter += (math.Abs(x-l.last) - l.jitter) / min(l.calls-1, 32)
	}
	l.last = x
	l.recent += (x - l.recent) / min(l.calls, l.window())
	switch {
	case l.instant():
		*l = latencies{recent: l.recent} // such a route has no baseline worth keeping
	case !l.settled:
		weight := 1 / t.load // a lighter load is nearer the truth
		l.weight += weight
		l.baseline += (x - l.baseline) * weight / l.weight
		l.settled = l.calls >= max(firstCalls, 2*l.window())
	case t.probe != 0:
		l.measure(x, t.probe)
	default:
		l.baseline = min(l.baseline, l.recent+min(3*precision, precision+l.jitter))
		l.load = t.load
		if l.slowdown() < targetSlowdown {
			l.goodLoad = t.load
		}
	}
}

// measure moves the baseline toward a probe's call. Unless it was plainly out of date it rises only
// slowly, since a probe that the other instances missed always reads high.
func (l *latencies) measure(x float64, probe int) {
	if probe > l.probe {
		l.probe, l.before, l.stale = probe, l.baseline, l.outOfDate()
	}
	window := l.window()
	if l.stale {
		window = min(window, quickWindow)
	}
	l.baseline += (x - l.baseline) / window
	if !l.stale {
		l.baseline = min(l.baseline, l.before+precision/2)
	}
}
