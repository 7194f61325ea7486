package breaker

import (
	"slices"
	"time"
)

// An outage is what a breaker knows while it is open or half-open.
type outage struct {
	ends    time.Time // when the breaker becomes half-open
	culprit subjectID // the one subject that opened it, or nobody

	probes    []time.Time // when each probe under way began
	successes int
	early     earlyProbes

	othersAsked bool      // a subject that is not a suspect has been refused
	yieldUntil  time.Time // until then, suspects leave the probe to the others
}

// askingShare is the share of an open period for which a refused subject is
// taken to be still asking: 5 seconds of 30.
const askingShare = 6

func (b *Breaker) open(culprit subjectID, now time.Time) {
	if b.state == Closed {
		b.timesOpened++
	}
	b.state = Open
	b.generation++
	b.outage = outage{ends: now.Add(b.config.OpenFor), culprit: culprit}
	b.recovered.Store(nil)
}

func (b *Breaker) admitProbe(id subjectID, now time.Time) verdict {
	if b.spares(id) {
		return probe
	}
	o := &b.outage
	if b.suspects.find(id) == nil {
		o.othersAsked = true
		o.yieldUntil = now.Add(b.config.OpenFor / askingShare)
	} else if now.Before(o.yieldUntil) {
		return refuse
	}
	if b.state == Open || !b.startProbe(now) {
		return refuse
	}
	return probe
}

// spares reports whether the outage is another subject's. Such calls are not
// limited to a number of probes, or a broken page would refuse healthy ones
// that are asked for together; the first of them to fail ends the exception.
// It lapses with the open period unless the culprit is known to fail alone.
func (b *Breaker) spares(id subjectID) bool {
	if !b.outage.blamesOther(id) {
		return false
	}
	culprit := b.suspects.find(b.outage.culprit)
	return b.state == Open || culprit != nil && culprit.alone
}

func (o *outage) blamesOther(id subjectID) bool { return o.culprit != nobody && o.culprit != id }

func (b *Breaker) startProbe(now time.Time) bool {
	o := &b.outage
	o.probes = slices.DeleteFunc(o.probes, func(began time.Time) bool {
		return now.Sub(began) >= b.config.ProbeTimeout
	})
	if len(o.probes)+o.successes >= b.config.Probes {
		return false
	}
	o.probes = append(o.probes, now)
	return true
}

// endProbe frees a probe's place, unless it has timed out and lost it already.
func (o *outage) endProbe(began time.Time) {
	if i := slices.IndexFunc(o.probes, began.Equal); i >= 0 {
		o.probes = slices.Delete(o.probes, i, i+1)
	}
}

func (b *Breaker) recordProbe(id subjectID, result Result, now time.Time) {
	switch result {
	case Success:
		b.probeSucceeded(id, now)
	case Failure:
		b.probeFailed(id, now)
	default:
	}
}

func (b *Breaker) probeSucceeded(id subjectID, now time.Time) {
	b.suspects.forget(id, time.Time{})
	b.outage.successes++
	if !b.outage.blamesOther(id) {
		if b.outage.successes < b.config.Probes {
			return
		}
		b.markRecovered(now)
	}
	b.suspects.outlast(b.outage.culprit, now)
	b.close()
}

func (b *Breaker) probeFailed(id subjectID, now time.Time) {
	b.run.add(id)
	s, o := b.suspects.blame(id, now), &b.outage
	switch {
	case id == o.culprit && id != nobody:
		b.open(id, now)
	case s != nil && s.chronic() && o.othersAsked:
		// This says nothing of the others, who ask too seldom to have won the
		// probe. Keep it for them.
		o.othersAsked, o.yieldUntil = false, now.Add(b.config.OpenFor)
	default:
		b.open(nobody, now)
	}
}
