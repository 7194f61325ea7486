package budget

import "time"

const (
	shortestPeriod = time.Second
	dip            = 0.4 // the share of the limit that a probe keeps
	tripsPerPeriod = 24
	hurry          = 4 // how much sooner a probe comes when the baseline is in doubt

	// shortestDrain leaves room for the clocks of a fleet to differ.
	shortestDrain = 15 * time.Millisecond
)

// A probe measures the baseline afresh by cutting the limit for a few round trips.
//
// One instance that backs off alone would measure the queue that the others keep up, and the
// baselines would ratchet upward. So probes begin on multiples of a period on the wall clock:
// instances that never talk to each other still back off together. Periods are powers of two,
// so those that differ share their beginnings.
type probe struct {
	number  int
	limit   float64
	drained time.Time // when the calls from before the probe should be gone
	end     time.Time

	checked  time.Time
	wanted   bool
	doubtful bool
}

// want asks for a probe. An origin that never slows down is never probed.
func (p *probe) want(doubtful bool) {
	p.wanted, p.doubtful = true, doubtful
}

// advance starts a wanted probe if a period has just begun.
func (p *probe) advance(now time.Time, trip time.Duration, limit float64) {
	begin := now.Truncate(p.period(trip))
	drain := max(trip, shortestDrain)
	if p.wanted && begin.After(p.checked) && !p.dipping(begin) {
		*p = probe{number: p.number + 1, limit: limit * dip, drained: begin.Add(drain), end: begin.Add(5 * drain / 2)}
	}
	p.checked = now
}

func (p *probe) period(trip time.Duration) time.Duration {
	period := shortestPeriod
	for period < tripsPerPeriod*trip {
		period *= 2
	}
	if p.doubtful {
		return period / hurry
	}
	return period
}

func (p *probe) dipping(now time.Time) bool { return now.Before(p.end) }

// measuring returns the number of the probe that a call begun now belongs to, or 0.
func (p *probe) measuring(now time.Time) int {
	if p.dipping(now) && !now.Before(p.drained) {
		return p.number
	}
	return 0
}

// covers reports whether a probe, not the limit, set the load for a call.
func (p *probe) covers(now time.Time, t ticket) bool { return t.probe != 0 || p.dipping(now) }
