package breaker

import (
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// A Breaker guards one origin. It is safe for concurrent use, runs no goroutine
// and needs no closing.
type Breaker struct {
	// calm holds the generation while the breaker is closed with no failure to
	// remember, and zero otherwise. It is all that a healthy call touches.
	calm atomic.Uint64
	// recovered is when the breaker closed after an outage, or nil.
	recovered atomic.Pointer[time.Time]

	config  Config
	seed    maphash.Seed
	created time.Time

	mu          sync.Mutex
	state       State
	held        bool
	generation  uint64 // results of calls admitted in an earlier one are discarded
	timesOpened uint64
	run         tally
	window      window
	suspects    suspects
	outage      outage
	reported    State // the last state that OnChange was told of
	reporting   bool
}

// New returns a closed breaker.
func New(config Config) (*Breaker, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	b := &Breaker{config: config.withDefaults(), seed: maphash.MakeSeed(), created: time.Now(), generation: 1}
	b.calm.Store(b.generation)
	return b, nil
}

// State returns the current state.
func (b *Breaker) State() State {
	if b.calm.Load() != 0 {
		return Closed
	}
	return b.Status().State
}

// Status returns a snapshot for people to read.
func (b *Breaker) Status() Status {
	b.lock()
	defer b.unlock()
	return Status{State: b.state, Held: b.held, Failures: b.run.failures, TimesOpened: b.timesOpened}
}

// Timed reports whether [Config.SlowCall] is set, and so whether
// [Permit.Exclude] has any effect.
func (b *Breaker) Timed() bool { return b.config.SlowCall > 0 }

// RetryAfter returns how long the breaker will stay open, or zero if it is not
// open. While it is held open that is unknown, and [Config.OpenFor] is returned.
func (b *Breaker) RetryAfter() time.Duration {
	now := b.lock()
	defer b.unlock()
	switch {
	case b.state != Open:
		return 0
	case b.held:
		return b.config.OpenFor
	default:
		return b.outage.ends.Sub(now)
	}
}

// ClosedFor returns how long ago the breaker closed after an outage. It reports
// false if the breaker is not closed, never opened, or last opened for what
// proved to be one broken subject, from which the origin has no need to recover.
func (b *Breaker) ClosedFor() (time.Duration, bool) {
	at := b.recovered.Load()
	if at == nil {
		return 0, false
	}
	return time.Since(*at), true
}

// Hold keeps the breaker [Open] or [Closed] until [Breaker.Reset].
func (b *Breaker) Hold(state State) error {
	if state != Open && state != Closed {
		return fmt.Errorf("breaker: cannot hold state %v, only open or closed", state)
	}
	b.force(state, true)
	return nil
}

// Reset ends a hold, closes the breaker and forgets every failure.
func (b *Breaker) Reset() { b.force(Closed, false) }

func (b *Breaker) force(state State, held bool) {
	now := b.lock()
	defer b.unlock()
	b.held, b.suspects = held, nil
	if state == Open {
		b.open(nobody, now)
		return
	}
	if b.state != Closed {
		b.markRecovered(now)
	}
	b.close()
}

// lock takes the mutex, brings the state up to date and returns the time.
func (b *Breaker) lock() time.Time {
	b.mu.Lock()
	now := time.Now()
	if b.state == Open && !b.held && !now.Before(b.outage.ends) {
		b.state = HalfOpen
	}
	return now
}

// unlock publishes what has changed and releases the mutex.
func (b *Breaker) unlock() {
	defer b.mu.Unlock()
	var calm uint64
	if b.state == Closed && b.run.failures == 0 && b.window.calls == 0 && len(b.suspects) == 0 {
		calm = b.generation
	}
	b.calm.Store(calm)
	for b.config.OnChange != nil && !b.reporting && b.reported != b.state {
		b.report()
	}
}

// report calls OnChange with the mutex released.
func (b *Breaker) report() {
	from, to := b.reported, b.state
	b.reported, b.reporting = to, true
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		b.reporting = false
	}()
	b.config.OnChange(from, to)
}
