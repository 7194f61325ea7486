package middleware

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/internal/httpcache"
	"github.com/snowshed/snowshed/internal/recorder"
)

// replaceable reports whether the ladder has a better answer than a failure.
func (x *exchange) replaceable() bool {
	return (x.hasStale || x.fallback != nil) && !x.Committed() && x.isRead()
}

// conclude sends the handler's response or, after a setback, what stands in for it.
func (x *exchange) conclude(setback Reason) {
	s := scopeOf(x.request.Context())
	if setback != NoReason {
		x.outcome.Reason = setback
		s.report(x.stats, x.standIn())
		return
	}
	x.Send()
	x.stats.count(x.outcome, s.replay != nil)
	if inner := x.inner.Load(); inner != nil {
		s.tell(*inner)
	} else {
		s.tell(x.outcome)
	}
}

// standIn walks the ladder below the stale copy.
func (x *exchange) standIn() Outcome {
	o := x.outcome
	if ctx := x.request.Context(); x.fallback == nil || IsReplay(ctx) || errors.Is(ctx.Err(), context.Canceled) {
		o.Source = Refused
		wait := max((x.retryAfter+time.Second-1)/time.Second, 1)
		x.Unwrap().Header()["Retry-After"] = []string{strconv.Itoa(int(wait))}
		writeRefusal(x.Unwrap(), http.StatusServiceUnavailable, o)
		return o
	}
	o.Source = FromFallback
	light := &exchange{extras: extras{outcome: o, observer: fallbackMark(o)}}
	light.open(x.Unwrap(), x.request)
	light.Hold()
	x.fallback.ServeHTTP(light, x.request)
	light.Send()
	return o
}

// fallbackMark labels a fallback's response, whatever its handler sets.
type fallbackMark Outcome

func (fallbackMark) plan(int) (recorder.Plan, int) { return recorder.Relay, 0 }
func (fallbackMark) streaming()                    {}
func (fallbackMark) timedOut(http.Handler)         {}

func (m fallbackMark) sending(_ int, header http.Header) {
	httpcache.Restrict(header, "no-store")
	delete(header, "Cache-Tag")
	header[FallbackHeader] = []string{m.Reason.String()}
	addCacheStatus(header, cacheStatus(Outcome(m), "", 0))
}

// refuseClient answers a client that is over its rate.
func refuseClient(w http.ResponseWriter, r *http.Request, stats *Stats) {
	o := Outcome{Source: Refused, Reason: ReasonRateLimit}
	writeRefusal(w, http.StatusTooManyRequests, o)
	scopeOf(r.Context()).report(stats, o)
}

// refusalStatuses is worked out once, since refusals come by the thousand.
var refusalStatuses = func() (statuses [numReasons]string) {
	for reason := range numReasons {
		statuses[reason] = cacheStatus(Outcome{Source: Refused, Reason: reason}, "", 0)
	}
	return statuses
}()

func writeRefusal(w http.ResponseWriter, status int, o Outcome) {
	header, lines := w.Header(), []string{"no-store", "text/plain; charset=utf-8", refusalStatuses[o.Reason]}
	header["Cache-Control"], header["Content-Type"], header["Cache-Status"] = lines[0:1:1], lines[1:2:2], lines[2:]
	w.WriteHeader(status)
	_, _ = io.WriteString(w, http.StatusText(status))
}

// lastPanicLog keeps a handler that always panics to one log line a second.
var lastPanicLog atomic.Int64

// logPanic reports a panic that the ladder has hidden from the server.
func (x *exchange) logPanic(cause any) {
	if now := time.Now().Unix(); cause != nil && cause != http.ErrAbortHandler && lastPanicLog.Swap(now) != now { //nolint:errorlint // as net/http does
		cmp.Or(x.logger, slog.Default()).Error("snowshed: panic in a handler",
			"route", x.outcome.Route, "panic", cause, "stack", string(debug.Stack()))
	}
}
