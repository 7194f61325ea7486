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
	precision     = 0.2
	longestWindow = 64
	spreadWindow  = 32

	// longestPull bounds the pull of one call on the averages, as a logarithm.
	longestPull = 2.5

	// jumpRun is how many outliers in a row mean that latency has jumped.
	jumpRun = 3
)

// A margin is a difference between latencies that widens with a route's spread.
type margin struct{ least, perSpread float64 }

// The margins were chosen on the origins of TestAgainstTheBestFixedLimit. Run it after changing one.
var (
	// Over the baseline.
	idleMargin   = margin{0.12, 0}     // no sign of queueing
	targetMargin = margin{0.26, 0.125} // a little queueing proves that the origin is busy, and more adds nothing
	riseMargin   = margin{0.05, 0.15}  // what one probe may add
	shiftMargin  = margin{0.8, 1.5}    // more than other instances would put up with

	// Over the recent latency.
	baselineMargin = margin{0.02, 0.75} // the highest credible baseline
	outlierMargin  = margin{0.25, 2.5}
)

func (m margin) at(spread float64) float64 { return m.least + m.perSpread*spread }

// latencies tracks one route. It works in logarithms, whose mean a long tail doesn't drag about, so
// a difference of 0.25 is a ratio of about 1.3.
type latencies struct {
	begun    int     // calls ever
	calls    float64 // finished since the route was last instant
	last     float64
	recent   float64
	spread   float64 // mean difference between successive calls, which a trend hardly moves
	outliers int

	baseline baseline
	squeeze  squeeze
}

func logOf(d time.Duration) float64 { return math.Log(float64(d + slack)) }

func (l *latencies) typical() time.Duration {
	return max(0, time.Duration(math.Exp(l.recent))-slack)
}

func (l *latencies) instant() bool { return l.recent < logOf(instantLatency) }

// window is how many calls an average needs to reach the precision.
func (l *latencies) window() float64 {
	return min(longestWindow, max(2, l.spread*l.spread/(precision*precision)))
}

// idle reports that the origin shows no sign of queueing.
func (l *latencies) idle() bool { return l.recent-l.baseline.mean < idleMargin.at(l.spread) }

// target is the latency to aim for. It is higher for a noisy route, since too high costs an origin a
// little speed, but too low starves it.
func (l *latencies) target() float64 { return l.baseline.mean + targetMargin.at(l.spread) }

func (l *latencies) observe(latency time.Duration, t ticket) {
	l.track(logOf(latency))
	if l.instant() {
		*l = latencies{begun: l.begun, recent: l.recent} // such a route has no baseline worth keeping
		return
	}
	switch {
	case t.probe != 0:
		l.baseline.measure(l.last, t.probe, l.window(), l.spread)
	case l.baseline.forming(t.ordinal, l.window()):
		l.baseline.form(l.last, t.load)
	case l.calls > 2*l.window():
		l.baseline.lower(l.recent + baselineMargin.at(l.spread))
	}
	l.watchSqueeze(t.load)
}

func (l *latencies) track(x float64) {
	if l.calls++; l.calls > 1 {
		l.followJump(x)
		x = min(x, l.recent+longestPull)
		l.spread += (math.Abs(x-l.last) - l.spread) / min(l.calls-1, spreadWindow)
	}
	l.last = x
	l.recent += (x - l.recent) / min(l.calls, l.window())
}

// followJump spares the averages a slow climb, during which the limit would be steered blind.
func (l *latencies) followJump(x float64) {
	if x < l.recent+outlierMargin.at(l.spread) {
		l.outliers = 0
	} else if l.outliers++; l.outliers >= jumpRun {
		l.recent, l.calls = x, min(l.calls, spreadWindow/4)
	}
}

// watchSqueeze notices that cutting the limit doesn't help. A small excess may be the queue that
// other instances keep up, so it is left for a probe to judge. A large one is the new normal.
func (l *latencies) watchSqueeze(load float64) {
	if l.recent < l.target() {
		l.squeeze = squeeze{}
		return
	}
	switch l.squeeze.add(l.last, load); {
	case !l.squeeze.futile(l.window()):
	case l.squeeze.light.mean-l.baseline.mean > shiftMargin.at(l.spread):
		l.baseline.replace(l.squeeze.light)
		l.squeeze = squeeze{}
	default:
		l.baseline.suspect = true
	}
}
