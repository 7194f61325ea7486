package middleware

import (
	"cmp"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/httpcache"
	"github.com/snowshed/snowshed/internal/recorder"
)

// A fillMode says on whose behalf the handler is asked.
type fillMode uint8

const (
	// fillShared asks for the whole response, detached from the client, for all who wait.
	fillShared fillMode = iota
	// fillAlone asks for the whole response, for one client.
	fillAlone
	// passAlone sends the client's own request, and stores the answer only if it
	// unexpectedly can be.
	passAlone
)

// A setback is why a fill gave no response. Its waiters take the ladder with it.
type setback struct {
	reason     Reason
	retryAfter time.Duration
	fallback   http.Handler
}

func (s *setback) Error() string { return "snowshed: " + s.reason.String() }

func asSetback(err error) *setback {
	if s, ok := errors.AsType[*setback](err); ok {
		return s
	}
	if errors.Is(err, cache.ErrCrowded) {
		return &setback{reason: ReasonBudget}
	}
	return &setback{reason: ReasonDeadline}
}

// A filler makes the one call to the handler that a miss, a refresh and a warm-up share.
type filler struct {
	*miss
	x         exchange
	f         *cache.Fill
	mode      fillMode
	collector expiry.Collector
	// confirming is the entry whose validators were sent.
	confirming *cache.Entry
	candidate  *candidate
	// released is set by whichever goroutine first finds that nothing can be shared.
	released atomic.Bool
}

func (m *miss) fill(f *cache.Fill, mode fillMode) {
	fl := &filler{miss: m, f: f, mode: mode}
	x := &fl.x
	// Reached first only by a panic that goes on up.
	defer fl.fail(ReasonPanic)
	if why := x.run(m.next, fl.begin()); why != NoReason {
		fl.fail(why)
		m.fallBack(fl.setback(why))
		return
	}
	if x.Status() == 0 && !x.failed {
		// A handler that writes nothing means an empty 200.
		fl.plan(http.StatusOK)
	}
	resp, e := fl.keep()
	if resp == nil || x.Committed() {
		x.conclude(NoReason)
		return
	}
	fwd := m.forward()
	m.now = m.cache.store.Now()
	m.deliver(resp, e, x.outcome, fwd)
}

// fills reports whether x, or an exchange around it, is filling the key of that name. A
// route that is installed twice would otherwise wait for itself.
func (x *exchange) fills(name []byte) bool {
	for ; x != nil; x = scopeOf(x.request.Context()).enclosing {
		if fl, ok := x.observer.(*filler); ok && fl.base.Name == string(name) {
			return true
		}
	}
	return false
}

// begin opens the exchange and returns the request for the handler.
func (fl *filler) begin() *http.Request {
	x, w, r := &fl.x, fl.w, fl.r
	if fl.asksForLess() {
		w = &excerpt{ResponseWriter: w, request: r}
	}
	fl.open(x, w, r)
	x.observer, x.ctx.wishes, x.hasStale = fl, &fl.collector, fl.freshness <= cache.Lapsed
	x.admission.NoWait = fl.freshness <= cache.Stale || x.hasStale && !responseOf(fl.entry).lastResort
	x.admission.Waiters = fl.f.Waiters
	x.admission.Hot = fl.mode == passAlone && fl.cache.hot.Hot(fl.f.Key().Name)
	x.Hold()
	if x.detached = fl.mode == fillShared; x.detached {
		r = x.limit(r, fl.f.Left())
	} else {
		r = x.derive(r)
	}
	fl.hideUnkeyed(r)
	if fl.mode != passAlone {
		fl.askForWhole(r)
	}
	return r
}

// askForWhole makes r a plain GET, apart from the validators of the entry in hand.
func (fl *filler) askForWhole(r *http.Request) {
	r.Method = http.MethodGet
	for _, name := range []string{"Accept-Encoding", "Range", "If-Range", "If-None-Match", "If-Modified-Since"} {
		delete(r.Header, name)
	}
	// After a purge, a validator that is only good to the second proves nothing.
	if fl.freshness != cache.Gone && !fl.entry.Softened() && responseOf(fl.entry).addValidators(r.Header) {
		fl.confirming = fl.entry
	}
}

// plan judges the response by its header, so that waiters need not sit through a body
// that they can't have.
func (fl *filler) plan(status int) (recorder.Plan, int) {
	fl.candidate = fl.newCandidate(status)
	why := fl.judge(fl.candidate)
	if why != NoReason {
		fl.x.outcome.Reason = why
		fl.giveUp(why)
	}
	switch {
	case fl.candidate.confirmed != nil, why == NoReason && (fl.asksForLess() || fl.scope.replay != nil):
		return recorder.Withhold, fl.MaxBytes
	case why == NoReason:
		return recorder.Record, fl.MaxBytes
	}
	return recorder.Relay, 0
}

// asksForLess reports whether the client has validators or a range that the fill leaves out.
func (fl *filler) asksForLess() bool {
	return fl.mode != passAlone && fl.traits&(httpcache.Conditional|httpcache.Ranged) != 0
}

// keep stores the response if it can be, and finishes the fill. It returns the response
// if the client is to be answered from a copy, and the entry if there is one.
func (fl *filler) keep() (*response, *cache.Entry) {
	x, c := &fl.x, fl.candidate
	if x.failed {
		x.outcome.Reason = ReasonOriginError
		fl.fail(ReasonOriginError)
		return nil, nil
	}
	body, whole := x.Body()
	if !whole || fl.incomplete(c, body) {
		why := ReasonIncomplete
		if !whole {
			why = ReasonStream
		}
		x.outcome.Reason = cmp.Or(x.outcome.Reason, why)
		fl.giveUp(why)
		return nil, nil
	}
	if x.outcome.Reason == NoReason {
		x.outcome.Reason = fl.applyWishes(c)
	}
	if x.outcome.Reason == NoReason {
		e := fl.store(c, body)
		fl.f.Finish(e, nil)
		return responseOf(e), e
	}
	if fl.giveUp(x.outcome.Reason); c.confirmed != nil {
		return c.unstored(body), nil
	}
	return nil, nil
}

// release sends the waiters off to ask for themselves. A definite answer also ends the
// old entry, unless it was meant for one caller or never came from the handler.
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

// fail sends the waiters down the ladder, unless the trouble may be this caller's own.
func (fl *filler) fail(why Reason) {
	personal := why == ReasonDegraded || fl.identified && (why == ReasonOriginError || why == ReasonPanic) ||
		why == ReasonBudget && fl.scope.replay != nil
	if personal {
		fl.f.Finish(nil, nil)
	} else {
		fl.f.Finish(nil, fl.setback(why))
	}
}

func (fl *filler) setback(why Reason) *setback {
	return &setback{reason: why, retryAfter: fl.x.retryAfter, fallback: fl.x.fallback}
}

func (fl *filler) streaming() { fl.giveUp(ReasonStream) }

// giveUp finishes a fill whose response won't be stored.
func (fl *filler) giveUp(why Reason) {
	if status := fl.x.Status(); httpcache.Failure(status) {
		fl.fail(ReasonOriginError)
	} else {
		definite := httpcache.Definite(status) || status == 0 || fl.candidate != nil && fl.candidate.confirmed != nil
		fl.release(why, definite && why != ReasonIncomplete)
	}
}

func (fl *filler) timedOut(fallback http.Handler) {
	fl.f.Finish(nil, &setback{reason: ReasonDeadline, fallback: fallback})
}

// sending labels a response that goes to the client as the handler wrote it.
func (fl *filler) sending(status int, header http.Header) {
	x := &fl.x
	if _, whole := x.Body(); !whole {
		x.outcome.Reason = cmp.Or(x.outcome.Reason, ReasonStream)
	}
	if x.outcome.Reason == NoReason && status != 0 {
		fl.candidate.direct(header)
	}
	fl.label(header, cacheStatus(x.outcome, fl.forward(), 0))
}

func (m *miss) forward() forward {
	switch {
	case m.unshared != nil && m.identified:
		return forwardBypass
	case m.freshness != cache.Gone:
		return forwardStale
	case len(m.vary) > 0:
		return forwardVaryMiss
	}
	return forwardMiss
}

// open starts an exchange on the route's behalf.
func (rt *route) open(x *exchange, w http.ResponseWriter, r *http.Request) {
	x.open(w, r)
	x.stats, x.logger, x.outcome.Route = rt.Stats, rt.cache.logger, rt.Name
}

// label makes the last changes to a header that is not from an entry.
func (rt *route) label(header http.Header, status string) {
	if !rt.ExposeTags {
		delete(header, "Cache-Tag")
	}
	addCacheStatus(header, status)
}
