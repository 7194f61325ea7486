package middleware

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/internal/httpcache"
	"github.com/snowshed/snowshed/internal/recorder"
)

// An exchange is one request's trip toward the handler, and the writer that the
// handler gets. The outermost piece opens it; the pieces inside find it through
// the writer and record on it their permits or their refusal.
type exchange struct {
	recorder.Recorder
	// request is the one that the outermost piece was given.
	request *http.Request
	// refusal is why a piece kept the request from the handler.
	refusal Reason
	// failed is set by MarkFailed.
	failed bool
	// timed means that a timer shares the fields under mu.
	timed bool

	mu             sync.Mutex
	breakerPermits few[breaker.Permit]
	budgetPermits  few[*budget.Permit]
	fallback       http.Handler

	extras
}

// extras is the part of an exchange that a lone breaker never touches, and that
// reuse therefore need not clear.
type extras struct {
	ctx exchangeContext
	// derived is our copy of the request, which carries ctx.
	derived *http.Request
	// inner is the outcome of pieces inside the handler.
	inner atomic.Pointer[Outcome]

	// observer is the cache's part in the exchange, if it has one.
	observer observer
	stats    *Stats
	logger   *slog.Logger
	outcome  Outcome
	// admission is what the cache knows that a budget should.
	admission budget.Request
	hasStale  bool
	// cachedFailure means a 5xx that the handler has asked to be stored. That shields its URL, and
	// is no reason to take the route's others down. The budget still counts it.
	cachedFailure bool
	retryAfter    time.Duration

	timer   *time.Timer
	expires time.Time
	// expiring is held while the timer acts.
	expiring sync.Mutex
	cancel   context.CancelCauseFunc
	// detached means that ctx does not end with the client's.
	detached bool
	// timesCalls means that a breaker looks out for slow calls.
	timesCalls bool
	queued     atomic.Bool
	upload     *upload
}

// An observer follows a response on its way out. Its last two methods may be called
// by the deadline's timer.
type observer interface {
	plan(status int) (recorder.Plan, int)
	sending(status int, header http.Header)
	streaming()
	timedOut(fallback http.Handler)
}

func (x *exchange) open(w http.ResponseWriter, r *http.Request) {
	x.request = r
	x.Reset(w, (*listener)(x))
}

// exchangeBehind returns the exchange that w writes to, or nil.
func exchangeBehind(w http.ResponseWriter) *exchange {
	for {
		switch wrapper := w.(type) {
		case *exchange:
			return wrapper
		case interface{ Unwrap() http.ResponseWriter }:
			w = wrapper.Unwrap()
		default:
			return nil
		}
	}
}

// MarkFailed tells the pieces around w that the handler has failed, although its
// status may not say so. It is for routers whose handlers report an error and leave
// the response to outer middleware. Nothing is stored, and the breaker counts it.
func MarkFailed(w http.ResponseWriter) {
	for x := exchangeBehind(w); x != nil; x = exchangeBehind(x.Unwrap()) {
		x.failed = true
	}
}

// derive returns a copy of r that the pieces may edit, whose context leads to x.
func (x *exchange) derive(r *http.Request) *http.Request {
	switch {
	case x.derived == nil:
		x.ctx.Context, x.ctx.scope = r.Context(), *scopeOf(r.Context())
		x.ctx.scope.enclosing = x
		x.derived = r.WithContext(&x.ctx)
	case r != x.derived:
		x.derived = r.WithContext(r.Context())
	}
	return x.derived
}

// isRead reports whether another answer can stand in for the handler's.
func (x *exchange) isRead() bool {
	r := x.request
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && !httpcache.Overridden(r)
}

// run calls the pieces inside and the handler, with a writer that leads to x. It returns
// why their response can't be sent, in which case the caller must walk the ladder.
func (x *exchange) run(next http.Handler, w http.ResponseWriter, r *http.Request) (setback Reason) {
	crashed := true
	defer func() {
		// A panic that nothing can stand in for goes on up, with its stack intact.
		if crashed && (x.replaceable() || x.excerptSent()) {
			x.logPanic(recover())
		} else if crashed {
			scopeOf(x.request.Context()).report(x.stats, Outcome{Route: x.outcome.Route, Reason: ReasonPanic})
		}
		setback = x.end(crashed)
	}()
	next.ServeHTTP(w, r)
	crashed = false
	return NoReason
}

func (x *exchange) end(crashed bool) Reason {
	abandoned := x.End()
	x.failed = x.failed || crashed || abandoned
	x.stopClock()
	x.settle(x.verdict())
	if x.derived != nil && x.derived.MultipartForm != nil {
		// The server removes the temporary files of the request that it made.
		x.request.MultipartForm = x.derived.MultipartForm
	}
	if crashed {
		x.Settle()
	}
	switch {
	case abandoned:
		return ReasonDeadline
	case x.refusal != NoReason:
		return x.refusal
	case !x.failed && !httpcache.Failure(x.Status()) || !x.replaceable():
		return NoReason
	case crashed:
		return ReasonPanic
	}
	return ReasonOriginError
}

// listener keeps the [recorder.Listener] methods off the handler's writer.
type listener exchange

func (l *listener) Plan(status int) (recorder.Plan, int) {
	x := (*exchange)(l)
	switch {
	case x.refusal != NoReason, httpcache.Failure(status) && x.replaceable():
		return recorder.Discard, 0
	case x.observer != nil:
		return x.observer.plan(status)
	}
	return recorder.Relay, 0
}

func (l *listener) Streaming() {
	x := (*exchange)(l)
	if x.timer != nil {
		x.timer.Stop()
	}
	x.letStream(x.verdict())
}

func (l *listener) Sending(status int, header http.Header) {
	if l.observer != nil {
		l.observer.sending(status, header)
	}
}
