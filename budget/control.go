package budget

import (
	"math"
	"time"
)

const (
	// startLimit is where one instance begins. It is enough for a breaker to see ten calls hang.
	startLimit = 10

	// fleetStart is where a whole fleet begins.
	fleetStart = 30

	// targetSlowdown is the latency to aim for, as a multiple of the baseline: a little queueing
	// proves that the origin is busy, and more adds nothing.
	targetSlowdown = 1.5

	// idleSlowdown is the slowdown below which the origin shows no sign of queueing.
	idleSlowdown = 1.15

	// fairShare is added to every vote. It matters more to a small limit, so competing instances even out.
	fairShare = 0.25

	// busyShare is how much of the limit must be in use for a call to say anything about it.
	busyShare = 0.7

	// shortestTrip keeps the limit from moving faster than scheduling noise averages out.
	shortestTrip = 10 * time.Millisecond

	// forgetAfter is the time constant with which an unused limit returns to its starting value.
	forgetAfter = 5 * time.Second

	// stallAfter is how long a silence must last, at the least, to suggest that calls hang.
	stallAfter = time.Second
)

// A ticket records the conditions under which a call began.
type ticket struct {
	load        float64 // calls in flight, itself included
	probe       int     // the number of the probe that it measures the baseline for; 0 if none
	replacement bool    // it took the place of a successful call
}

// A sample is a finished call.
type sample struct {
	ticket
	route    *latencies
	latency  time.Duration
	result   Result
	inFlight int // calls that are still running
}

// controller is the adaptive limit. It reads no clock and takes no lock.
//
// Each call that finishes while the limit is in use votes for the load at which it began, scaled by
// how its route's latency compares with the baseline, and the limit takes one step toward the vote.
// Votes don't compound, so the limit can't run away while the origin's answers are on their way.
type controller struct {
	start float64 // the starting limit for the fleet's size
	limit float64
	probe probe
	wall  wall

	trip    time.Duration // typical latency, weighted by the time that calls hold slots
	latency time.Duration // plain moving average, for Status
	heard   time.Time     // when a call last finished, or began on an idle budget
	used    time.Time     // when the limit was last in use
	busy    bool          // calls are in flight
	opening bool          // the last vote was to double
}

func newController() controller {
	return controller{start: startLimit, limit: startLimit, opening: true}
}

// setFleet shares the starting limit among instances. A limit that votes have moved is left alone.
func (c *controller) setFleet(instances int) {
	start := min(startLimit, max(1, fleetStart/float64(instances)))
	if c.limit == c.start {
		c.limit = start
	}
	c.start = start
}

// allowed returns how many calls may be in flight.
func (c *controller) allowed(now time.Time) int {
	limit := c.wall.cap(now, c.limit)
	if c.probe.dipping(now) {
		limit = min(limit, c.probe.limit)
	}
	if c.busy && now.Sub(c.heard) >= patience(c.trip) {
		limit = max(limit, startLimit)
	}
	return max(1, int(limit))
}

// patience is how long a silence must last to suggest that calls hang.
func patience(usual time.Duration) time.Duration { return max(stallAfter, 4*usual) }

func (c *controller) begin(now time.Time, inFlight int) ticket {
	if inFlight == 1 {
		c.heard = now
	}
	c.busy = true
	_, fraction := math.Modf(c.limit) // without it a small limit could never reach the next whole number
	return ticket{load: float64(inFlight) + fraction, probe: c.probe.measuring(now), replacement: c.wall.replaces(now, inFlight)}
}

func (c *controller) end(now time.Time, s sample) {
	c.heard, c.busy = now, s.inFlight > 0
	if s.result == Ignored {
		return
	}
	c.wall.observe(now, s, c.limit)
	if s.result == Failure && s.latency <= s.route.typical() {
		return // a quick error says nothing about queueing
	}
	s.route.observe(s.latency, s.ticket)
	c.latency += (s.latency - c.latency) / 8
	weight := c.weigh(s.route.typical())
	if c.inUse(s) && !s.route.instant() && !c.probe.covers(now, s.ticket) {
		c.vote(s.load, s.route, weight)
		c.used = now
	}
	c.probe.advance(now, c.trip, c.limit)
}

func (c *controller) inUse(s sample) bool {
	return float64(s.inFlight+1) >= busyShare*math.Floor(c.limit)
}

// weigh returns the say that a call has: less than one if its route holds slots more briefly than others do.
func (c *controller) weigh(typical time.Duration) float64 {
	weight := min(1, float64(typical)/float64(max(c.trip, shortestTrip)))
	c.trip += time.Duration(float64(typical-c.trip) * weight / 4)
	return weight
}

func (c *controller) vote(load float64, route *latencies, weight float64) {
	slowdown := route.slowdown()
	c.opening = slowdown < idleSlowdown
	vote := 2 * load
	if !c.opening {
		vote = load*max(0.5, math.Sqrt(targetSlowdown/slowdown)) + fairShare
		c.probe.want(route.doubtful())
	}
	if slowdown < targetSlowdown && vote < c.limit {
		return // a quick call under a light load is no reason to cut
	}
	c.limit = min(maxCalls, max(1, c.limit+max(-weight, min(weight, vote-c.limit))))
}

// forget lets a limit that is not in use drift back to the start, since what it proved goes stale.
func (c *controller) forget(now time.Time, inFlight int) {
	unused := now.Sub(c.used)
	if unused < max(stallAfter, 2*c.trip) || float64(inFlight) >= busyShare*c.limit {
		return
	}
	c.limit = c.start + (c.limit-c.start)*math.Exp(-float64(unused)/float64(forgetAfter))
	c.used, c.opening = now, true
}
