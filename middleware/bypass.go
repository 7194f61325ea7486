package middleware

import (
	"context"
	"net/http"

	"github.com/snowshed/snowshed/internal/httpcache"
	"github.com/snowshed/snowshed/internal/recorder"
)

// A bypass is a request that the cache neither answers nor stores.
type bypass struct {
	*route
	x   exchange
	why Reason
}

func (h *cachedHandler) bypass(w http.ResponseWriter, r *http.Request, why Reason) {
	b := &bypass{route: h.route, why: why}
	x := &b.x
	b.open(x, w, r)
	x.observer, x.outcome.Reason = b, why
	x.Hold()
	setback := x.run(h.next, x, x.derive(r))
	if x.failed {
		x.outcome.Reason = ReasonOriginError
	} else if setback == NoReason {
		b.invalidate()
	}
	x.conclude(setback)
}

func (b *bypass) plan(status int) (recorder.Plan, int) {
	b.x.outcome.Reason = failureOr(status, b.why)
	return recorder.Relay, 0
}

func (*bypass) timedOut(http.Handler) {}

// streaming invalidates early, since the client may act on the header before the handler
// returns. Writes have no deadline, so they get here on the handler's goroutine.
func (b *bypass) streaming() { b.invalidate() }

func (b *bypass) sending(_ int, header http.Header) {
	fwd := forwardBypass
	if b.why == ReasonMethod {
		fwd = forwardMethod
	}
	b.label(header, cacheStatus(b.x.outcome, fwd, 0))
}

// invalidate follows RFC 9111, 4.4.
func (b *bypass) invalidate() {
	r := b.x.request
	if httpcache.Safe(r.Method) && !httpcache.Overridden(r) || b.x.Status() >= http.StatusBadRequest {
		return
	}
	targets := []string{targetOf(r)}
	for _, name := range []string{"Location", "Content-Location"} {
		if target, ok := sameSiteTarget(r, b.x.Final().Get(name)); ok {
			targets = append(targets, target)
		}
	}
	// The write has happened, even if its client has left.
	ctx := context.WithoutCancel(r.Context())
	for _, subject := range b.cache.subjects(targets) {
		b.cache.store.Outdate(ctx, subject)
	}
}
