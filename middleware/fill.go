package middleware

import (
	"cmp"
	"errors"
	"maps"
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
	if mode == fillShared && m.identified && m.freshness == cache.Gone {
		fl.mode = fillAlone
		defer fl.releaseAfter(min(identifiedPatience, m.Timeout)).Stop()
	}
	if why := x.run(m.next, x, fl.begin()); why != NoReason {
		fl.fail(why)
		m.fallBack(fl.setback(why))
		return
	}
	resp, e := fl.keep()
	if resp == nil || x.Committed() {
		fl.publish(e)
		x.conclude(NoReason)
		return
	}
	fwd := m.forward()
	m.w, m.now = &publisher{ResponseWriter: m.w, filler: fl, entry: e}, m.cache.store.Now()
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
	if fl.mode == fillShared {
		// A replay has no client to leave, and ends when the cache closes.
		x.detached = fl.scope.replay == nil
		r = x.limit(r, fl.Timeout)
	} else {
		r = x.derive(r)
	}
	if fl.mode != passAlone || len(fl.IgnoreCookies) > 0 {
		if r.Header = maps.Clone(r.Header); r.Header == nil {
			r.Header = make(http.Header)
		}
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
	if fl.freshness != cache.Gone && fl.entry.Confirmable() && responseOf(fl.entry).addValidators(r.Header) {
		fl.confirming = fl.entry
	}
}

// plan judges the response by its header, so that waiters need not sit through a body
// that they can't have.
func (fl *filler) plan(status int) (recorder.Plan, int) {
	if fl.mode == passAlone && fl.identified && len(fl.x.Final()["Cache-Control"]) == 0 {
		// Most of what signed-in users ask for ends here: it is not public, so nothing else matters.
		fl.x.outcome.Reason = failureOr(status, ReasonIdentified)
		fl.giveUp(ReasonIdentified)
		return recorder.Relay, 0
	}
	fl.candidate = fl.newCandidate(status)
	why := fl.judge(fl.candidate)
	if why == NoReason && httpcache.Failure(status) {
		fl.x.cachedFailure = true
	} else if why != NoReason {
		fl.x.outcome.Reason = failureOr(status, why)
		fl.giveUp(why)
	}
	switch {
	case fl.candidate.confirmed != nil, why == NoReason && fl.scope.replay != nil:
		return recorder.Withhold, fl.MaxBytes
	case why == NoReason:
		return recorder.Record, fl.MaxBytes
	}
	return recorder.Relay, 0
}

// asksForLess reports whether the client wants less than the fill asks for.
func (fl *filler) asksForLess() bool {
	return fl.mode != passAlone && (fl.traits&(httpcache.Conditional|httpcache.Ranged) != 0 || fl.r.Method == http.MethodHead)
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
