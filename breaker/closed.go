package breaker

import "time"

// A tally counts failures and finds the subject behind most of them, by Boyer
// and Moore's majority vote.
type tally struct {
	failures int
	leader   subjectID
	lead     int // the leader has at least this many of the failures
}

func (t *tally) add(id subjectID) {
	t.failures++
	if t.lead == 0 {
		t.leader = id
	}
	if t.leader == id {
		t.lead++
	} else {
		t.lead--
	}
}

// culprit returns the leader if its lead is at least the given one.
func (t *tally) culprit(lead int) subjectID {
	if t.lead < lead {
		return nobody
	}
	return t.leader
}

// A window counts calls for the failure rate. It starts at a failure, so that
// nothing is counted, and no clock is read, while the origin is healthy.
type window struct {
	tally
	calls int
	ends  time.Time
}

func (b *Breaker) close() {
	b.state = Closed
	b.generation++
	b.run, b.window, b.outage = tally{}, window{}, outage{}
}

func (b *Breaker) markRecovered(at time.Time) { b.recovered.Store(&at) }

// admitClosed passes every call but those for a barred subject, which gets one
// probe in each open period.
func (b *Breaker) admitClosed(id subjectID, now time.Time) verdict {
	s := b.suspects.find(id)
	switch {
	case s == nil || !s.barred:
		return pass
	case now.Before(s.nextProbe):
		return refuse
	default:
		s.nextProbe = now.Add(b.config.OpenFor)
		return probe
	}
}

func (b *Breaker) recordClosed(id subjectID, wasProbe bool, result Result, now time.Time) {
	if !now.Before(b.window.ends) {
		b.window = window{}
	}
	s := b.suspects.find(id)
	barred := s != nil && s.barred
	switch {
	case result == Success:
		b.countSuccess(id, now)
	case result == Failure && (wasProbe || !barred): // calls under way when it was barred add nothing
		b.countFailure(id, now)
	case wasProbe && barred:
		s.nextProbe = now
	}
}

func (b *Breaker) countSuccess(id subjectID, now time.Time) {
	b.run = tally{}
	if b.window.calls > 0 {
		b.window.calls++
	}
	b.suspects.forget(id, now.Add(-2*b.config.OpenFor))
}

func (b *Breaker) countFailure(id subjectID, now time.Time) {
	if s := b.suspects.blame(id, now); s != nil && s.alone {
		s.barred, s.nextProbe = true, now.Add(b.config.OpenFor)
	}
	w := &b.window
	if w.calls == 0 {
		w.ends = now.Add(b.config.Window)
	}
	w.calls++
	w.add(id)
	b.run.add(id)

	switch {
	case b.run.failures >= b.config.Failures:
		b.open(b.run.culprit(b.run.failures), now)
	case w.calls >= b.config.MinCalls && float64(w.failures) >= b.config.FailureRate*float64(w.calls):
		// A busy window has stray failures, so a clear majority is enough.
		b.open(w.culprit(w.failures/2+1), now)
	}
}
