package middleware

import (
	"cmp"
	"net/http"
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/httpcache"
)

// A fill finishes in one of three ways. Its waiters get an entry (publish), go and ask for
// themselves (release), or take the ladder (fail). Only the first counts.

// identifiedPatience is how long others wait on an identified caller's fill, which is unlikely to
// be for them. That caller itself has no deadline, as on any request that is not shared.
const identifiedPatience = time.Second

// keep judges the finished response. It returns the entry to publish, if it is fit for one, and the
// copy to answer the client from, if the response can't go out as it was written.
func (fl *filler) keep() (*response, *cache.Entry) {
	x, c := &fl.x, fl.candidate
	if x.failed {
		x.outcome.Reason = ReasonOriginError
		fl.fail(ReasonOriginError)
		return nil, nil
	}
	body, whole := x.Body()
	switch {
	case !whole:
		fl.giveUp(ReasonStream)
		x.outcome.Reason = cmp.Or(x.outcome.Reason, ReasonStream)
		return nil, nil
	case c == nil || fl.incomplete(c, body):
		// A handler that writes nothing may have left its error to the router.
		fl.giveUp(ReasonIncomplete)
		x.outcome.Reason = cmp.Or(x.outcome.Reason, ReasonIncomplete)
		return nil, nil
	case x.outcome.Reason != NoReason:
	case fl.released.Load() || fl.holdsOuterNonce(body):
		x.outcome.Reason = ReasonIdentified
	default:
		x.outcome.Reason = fl.applyWishes(c)
	}
	if x.outcome.Reason == NoReason {
		e := fl.newEntry(c, body)
		return responseOf(e), e
	}
	fl.giveUp(x.outcome.Reason)
	if c.confirmed != nil {
		return c.unstored(body), nil
	}
	return nil, nil
}

// A publisher publishes an entry between the header and the body of its leader's response. Session
// layers set their cookie only as the header passes, and a slow client must not delay the waiters.
type publisher struct {
	http.ResponseWriter
	filler *filler
	entry  *cache.Entry
}

func (p *publisher) WriteHeader(status int) {
	p.ResponseWriter.WriteHeader(status)
	p.filler.publish(p.entry)
}

// publish must follow the sending of the leader's header.
func (fl *filler) publish(e *cache.Entry) {
	switch {
	case e == nil:
	case fl.outerSetsCookie() && !fl.candidate.Control.Shared():
		fl.release(ReasonSetCookie, false)
	default:
		fl.store(e)
		fl.f.Finish(e, nil)
	}
}

func (fl *filler) streaming() { fl.giveUp(ReasonStream) }

func (fl *filler) timedOut(fallback http.Handler) {
	fl.f.Finish(nil, &setback{reason: ReasonDeadline, fallback: fallback})
}

// giveUp chooses between fail and release, for a response that won't be stored.
func (fl *filler) giveUp(why Reason) {
	switch status := fl.x.Status(); {
	case httpcache.Failure(status):
		fl.fail(ReasonOriginError)
	case fl.x.Late() && fl.x.hasStale:
		fl.fail(ReasonDeadline)
	default:
		definite := httpcache.Definite(status) || fl.candidate != nil && fl.candidate.confirmed != nil
		fl.release(why, definite && why != ReasonIncomplete)
	}
}

// release also notes that the key is not worth waiting for. A definite answer ends the old entry,
// unless it was meant for one caller or never came from the handler.
func (fl *filler) release(why Reason, definite bool) {
	if fl.released.Swap(true) {
		return
	}
	defer fl.f.Finish(nil, nil)
	inner := fl.x.inner.Load()
	switch {
	case fl.forbidsStoring(), inner != nil && inner.Source >= FromFallback:
	case why == ReasonIncomplete && fl.mode == passAlone:
		// Only a fill that asks for the whole can tell whether it could be stored.
		if !fl.x.HasTrailers() {
			fl.cache.store.Evict(fl.markKey().Name)
		}
	case fl.identified || fl.freshness == cache.Gone:
		fl.markUnshareable(fl.f, why)
	case definite:
		fl.f.Discard()
		fl.markUnshareable(fl.f, why)
	}
}

// releaseAfter shares nothing with the request's goroutine but the fill.
func (fl *filler) releaseAfter(patience time.Duration) *time.Timer {
	key := fl.markKey()
	return time.AfterFunc(patience, func() {
		if !fl.released.Swap(true) {
			mark(fl.f, key, ReasonIdentified)
			fl.f.Finish(nil, nil)
		}
	})
}

// fail lets the waiters try for themselves if the trouble may be the leader's own.
func (fl *filler) fail(why Reason) {
	personal := why == ReasonDegraded || fl.identified && (why == ReasonOriginError || why == ReasonPanic) ||
		fl.scope.replay != nil && why == ReasonBudget || !fl.x.detached && fl.r.Context().Err() != nil
	if personal {
		fl.f.Finish(nil, nil)
	} else {
		fl.f.Finish(nil, fl.setback(why))
	}
}

func (fl *filler) setback(why Reason) *setback {
	fl.x.lock()
	defer fl.x.unlock()
	return &setback{reason: why, retryAfter: fl.x.retryAfter, fallback: fl.x.fallback}
}
