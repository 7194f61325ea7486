package breaker

import "time"

// A Permit lets one call through. The zero Permit does nothing.
type Permit struct {
	breaker    *Breaker
	subject    string
	generation uint64
	admitted   time.Duration // since the breaker was created; set for probes and timed calls
	excluded   time.Duration
	probe      bool
	early      bool // the probe comes before the open period is over
}

// Allow reports whether a call may go to the origin. If so, the caller must call
// [Permit.Done] once. The subject says what the call is for, usually a URL path
// without its query. Calls with an empty subject are all taken to differ.
func (b *Breaker) Allow(subject string) (Permit, bool) {
	if generation := b.calm.Load(); generation != 0 && !b.Timed() {
		return Permit{breaker: b, subject: subject, generation: generation}, true
	}
	return b.allowSlow(subject)
}

func (b *Breaker) allowSlow(subject string) (Permit, bool) {
	if generation := b.calm.Load(); generation != 0 {
		return Permit{breaker: b, subject: subject, generation: generation, admitted: time.Since(b.created)}, true
	}
	id := b.identify(subject)
	now := b.lock()
	defer b.unlock()
	verdict := b.admit(id, now)
	if verdict == refuse {
		return Permit{}, false
	}
	return Permit{
		breaker:    b,
		subject:    subject,
		generation: b.generation,
		admitted:   now.Sub(b.created),
		probe:      verdict != pass,
		early:      verdict == earlyProbe,
	}, true
}

// Probe reports whether the call tests for recovery, so that others are being
// refused until it is made.
func (p Permit) Probe() bool { return p.probe }

// Exclude keeps time that was not the origin's, such as waiting for the client
// or in a queue, from counting towards [Config.SlowCall].
func (p *Permit) Exclude(d time.Duration) { p.excluded += d }

// Done reports how the call went.
func (p Permit) Done(result Result) {
	b := p.breaker
	if b == nil {
		return
	}
	if result == Success && b.Timed() && time.Since(b.created)-p.admitted-p.excluded >= b.config.SlowCall {
		result = Failure
	}
	if result == Failure || result == Overload || b.calm.Load() == 0 {
		b.record(&p, result)
	}
}

func (b *Breaker) record(p *Permit, result Result) {
	id := b.identify(p.subject)
	now := b.lock()
	defer b.unlock()
	overload := result == Overload
	if overload {
		result = Failure
	}
	switch {
	case b.held || p.generation != b.generation:
	case b.state == Closed:
		b.recordClosed(id, p.probe, result, now)
		if overload && b.state == Open && b.outage.culprit == nobody {
			b.outage.early.expect(now, b.config.OpenFor)
		}
	case p.early:
		b.recordEarly(result, now)
	default:
		b.outage.endProbe(b.created.Add(p.admitted))
		b.recordProbe(id, result, now)
	}
}

// A verdict is the answer to a call that asks to go through.
type verdict uint8

const (
	refuse verdict = iota
	pass
	probe
	earlyProbe
)

func (b *Breaker) admit(id subjectID, now time.Time) verdict {
	switch {
	case b.state == Closed:
		return b.admitClosed(id, now)
	case b.held:
		return refuse
	case b.state == Open && b.outage.early.start(now):
		return earlyProbe
	default:
		return b.admitProbe(id, now)
	}
}
