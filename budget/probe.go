package budget

import "time"

const (
	dip = 0.5 // the share of the limit that a probe keeps

	// A probe lasts this many round trips, more on a noisy route, but at most a share of the period.
	probeTrips   = 2.5
	longestShare = 0.4

	// A period is at least this long, and at least this many round trips.
	calmPeriod, calmTrips       = time.Second, 24
	hurriedPeriod, hurriedTrips = time.Second / 2, 4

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

	checked time.Time
	wanted  bool
	hurried bool
	spread  float64 // of the route that wants it
}

// want asks for a probe. An origin that never slows down is never probed.
func (p *probe) want(hurried bool, spread float64) {
	p.wanted, p.hurried, p.spread = true, hurried, spread
}

// advance starts a wanted probe if a period has just begun.
func (p *probe) advance(now time.Time, trip time.Duration, limit float64) {
	period := p.period(trip)
	if begin := now.Truncate(period); p.wanted && begin.After(p.checked) && !p.dipping(begin) {
		drain := max(trip, shortestDrain)
		length := time.Duration(min(longestShare*float64(period), (probeTrips+p.spread)*float64(drain)))
		*p = probe{number: p.number + 1, limit: limit * dip, drained: begin.Add(drain), end: begin.Add(length)}
	}
	p.checked = now
}

func (p *probe) period(trip time.Duration) time.Duration {
	period, least := calmPeriod, calmTrips*trip
	if p.hurried {
		period, least = hurriedPeriod, hurriedTrips*trip
	}
	for period < least {
		period *= 2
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
