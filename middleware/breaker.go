package middleware

import (
	"net/http"

	"github.com/snowshed/snowshed/breaker"
)

// Breaker returns a piece that refuses requests while b is open. A 5xx, a panic or
// a passed deadline counts as a failure. A client that leaves, and a refusal by
// another piece, count as nothing.
func Breaker(b *breaker.Breaker) func(http.Handler) http.Handler {
	return BreakerFunc(func(*http.Request) *breaker.Breaker { return b })
}

// BreakerFunc is like [Breaker], but asks choose for each request's breaker, such as
// that of its shard. A nil breaker admits the request.
func BreakerFunc(choose func(*http.Request) *breaker.Breaker) func(http.Handler) http.Handler {
	return gated(func(x *exchange, r *http.Request) *http.Request {
		b := choose(r)
		if b == nil || b.Entered(r.Context()) {
			return r
		}
		permit, ok := b.Allow(r.URL.Path)
		if !ok {
			x.retryAfter = b.RetryAfter()
			return x.refuse(ReasonBreakerOpen)
		}
		x.lock()
		x.breakerPermits.add(permit)
		x.unlock()
		if b.Timed() {
			// Time spent on a slow client or in a queue is not the origin's.
			x.timesCalls = true
			x.Hold()
		}
		if x.Holding() || permit.Probe() || hasBody(r) {
			r = x.watchUpload(x.derive(r))
			x.ctx.breakers.add(b)
		}
		return r
	})
}
