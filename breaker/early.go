package breaker

import "time"

// The pauses before early probes double from the first share of the open period to the last:
// six probes in the first 3.7 seconds of 30.
const (
	firstPauseShare = 512
	lastPauseShare  = 16
)

// earlyProbes test whether opening the breaker was itself the cure, as it is for overload.
// The zero value has none to make.
type earlyProbes struct {
	pause time.Duration
	next  time.Time // zero while one is under way, and after the last
}

func (e *earlyProbes) expect(now time.Time, openFor time.Duration) {
	e.pause = openFor / firstPauseShare
	e.next = now.Add(e.pause)
}

func (e *earlyProbes) start(now time.Time) bool {
	if e.next.IsZero() || now.Before(e.next) {
		return false
	}
	e.next = time.Time{}
	return true
}

// recordEarly never extends the open period: these probes are an extra.
func (b *Breaker) recordEarly(result Result, now time.Time) {
	e := &b.outage.early
	if result == Failure {
		if e.pause *= 2; e.pause <= b.config.OpenFor/lastPauseShare {
			e.next = now.Add(e.pause)
		}
		return
	}
	e.next = now
	if result == Success {
		b.probeSucceeded(nobody, now)
	}
}
