package middleware

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/snowshed/snowshed/breaker"
)

// stallGrace is how long past its deadline a half-written body may pause.
const stallGrace = 500 * time.Millisecond

// Deadline returns a piece that gives a GET or HEAD that long to begin its body.
// After that the handler's context ends, the breaker counts a failure, and the
// client gets what the ladder has once the handler returns.
//
// It never cancels a write, an upgrade or a body that the client has begun to get, so the
// handler's context reports no Deadline in advance.
func Deadline(timeout time.Duration) (func(http.Handler) http.Handler, error) {
	if timeout <= 0 {
		return nil, fmt.Errorf("middleware: Deadline's timeout is %v: want more than 0", timeout)
	}
	return gated(func(x *exchange, r *http.Request) *http.Request {
		if !x.isRead() || hasBody(r) {
			return r
		}
		return x.limit(r, timeout)
	}), nil
}

// limit starts the exchange's clock, or brings its end forward.
func (x *exchange) limit(r *http.Request, timeout time.Duration) *http.Request {
	expires := time.Now().Add(timeout)
	if x.timed {
		if expires.Before(x.expires) && x.timer.Reset(timeout) {
			x.expires = expires
		}
		return r
	}
	x.Hold()
	if x.derived == nil {
		r = x.derive(r)
		if x.detached {
			x.ctx.Context = context.WithoutCancel(x.ctx.Context)
		}
		x.ctx.Context, x.cancel = context.WithCancelCause(x.ctx.Context)
	} else {
		// Others may hold x.ctx by now, so it is wrapped rather than changed.
		inner := &exchangeContext{scope: *scopeOf(r.Context())}
		inner.Context, x.cancel = context.WithCancelCause(r.Context())
		r = r.WithContext(inner)
		x.derived = r
	}
	x.timed, x.expires = true, expires
	x.expiring.Lock()
	defer x.expiring.Unlock()
	x.timer = time.AfterFunc(timeout, x.expire)
	return r
}

// expire runs on the timer's goroutine, while the handler may be hung.
func (x *exchange) expire() {
	x.expiring.Lock()
	defer x.expiring.Unlock()
	x.mu.Lock()
	fallback := x.fallback
	x.mu.Unlock()
	if x.Abandon(x.Late()) {
		x.abandon(fallback)
		return
	}
	wasLate := x.Late()
	switch running, unseen := x.Overrun(); {
	case !running || wasLate:
	case unseen && (x.hasStale || fallback != nil):
		// A body that is still growing becomes a stream. One that has stalled is replaced.
		x.timer.Reset(stallGrace)
	default:
		x.letStream(breaker.Ignored)
	}
}

// abandon leaves the budget's slot taken until the handler returns, since it is real load.
func (x *exchange) abandon(fallback http.Handler) {
	if x.queued.Load() {
		x.tellBreakers(breaker.Ignored)
	} else {
		x.tellBreakers(breaker.Failure)
	}
	if x.observer != nil {
		x.observer.timedOut(fallback)
	}
	x.cancel(context.DeadlineExceeded)
}

// letStream frees all that a response of unknown length would hold, and leaves it to end with
// its client.
func (x *exchange) letStream(result breaker.Result) {
	x.settle(result)
	if x.observer != nil {
		x.observer.streaming()
	}
	switch client := x.request.Context(); {
	case x.detached:
		context.AfterFunc(client, func() { x.cancel(context.Canceled) })
	case x.timed && x.observer != nil && IsReplay(client):
		x.cancel(context.Canceled) // nobody is listening
	}
}

// stopClock also waits for the timer, if it has beaten the handler's return.
func (x *exchange) stopClock() {
	if x.timed {
		x.expiring.Lock()
		defer x.expiring.Unlock()
		x.timer.Stop()
		x.cancel(context.Canceled)
	}
}
