package middleware

import (
	"context"
	"fmt"
	"slices"

	"github.com/snowshed/snowshed/internal/httpcache"
)

// An Outcome says how a request was answered. The same value feeds the
// Cache-Status header and the counters.
type Outcome struct {
	// Route is the name of the cached route, if the request reached one.
	Route  string
	Source Source
	Reason Reason
}

// Track returns a context under which the pieces report a request's outcome, for
// access logs and tracing. Read the Outcome after the handler has returned.
func Track(ctx context.Context) (context.Context, *Outcome) {
	s := *scopeOf(ctx)
	if s.outcome != nil {
		return ctx, s.outcome
	}
	s.outcome = new(Outcome)
	return context.WithValue(ctx, scopeKey{}, &s), s.outcome
}

// A Source is where an answer came from.
type Source uint8

// The sources.
const (
	FromOrigin   Source = iota // the handler
	FromLocal                  // a fresh entry in the local tier
	FromRedis                  // a fresh entry in Redis or a tier behind it
	FromFill                   // another request's fill
	FromStale                  // a stale entry
	FromFallback               // the fallback handler
	Refused                    // a 429 or a 503 of ours
	numSources
)

var sourceNames = [numSources]string{"origin", "local", "redis", "coalesced", "stale", "fallback", "refused"}

// String returns the source's name in headers, metrics and the admin API.
func (s Source) String() string { return nameOf(sourceNames[:], s) }

// MarshalText returns the source's name.
func (s Source) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText accepts a source's name.
func (s *Source) UnmarshalText(text []byte) error { return setByName(s, sourceNames[:], text) }

// A Reason says why an answer was not stored, or did not come from the handler.
type Reason uint8

// The reasons. With [FromOrigin], none means that the response was stored, or that
// no cache saw it.
const (
	NoReason Reason = iota

	ReasonMethod       // the method is not GET or HEAD, or is overridden
	ReasonRequestBody  // a GET has a body
	ReasonPrecondition // If-Match, If-Unmodified-Since or a range that is not of bytes
	ReasonStream       // an upgrade, an event stream, or a body past the size or time limit
	ReasonIdentified   // the request identifies its caller, and the response is not public
	ReasonSetCookie    // the response sets a cookie or grants another credential
	ReasonPrivate      // the response is private
	ReasonNoStore      // the request, the response or the handler forbids storing
	ReasonNoLifetime   // neither the route nor the response gives a lifetime
	ReasonStatus       // the status can't be stored
	ReasonVary         // Vary: *
	ReasonIncomplete   // the body is cut short, has trailers, or was encoded for one client
	ReasonTooManyTags  // more than cache.MaxTags

	ReasonRefreshing  // a refresh is on its way
	ReasonRateLimit   // the client is over its rate
	ReasonDegraded    // the route's switch diverts the client
	ReasonBreakerOpen // the breaker is open
	ReasonBudget      // the origin's budget is spent
	ReasonDeadline    // the handler ran out of time
	ReasonOriginError // the handler failed
	ReasonPanic       // the handler panicked
	ReasonHotKey      // a hot key that can't be cached went to its own handler
	numReasons
)

var reasonNames = [numReasons]string{
	"", "method", "request-body", "precondition", "stream", "identified", "set-cookie", "private", "no-store",
	"no-lifetime", "status", "vary", "incomplete", "too-many-tags",
	"refreshing", "rate-limit", "degraded", "breaker-open", "budget", "deadline", "origin-error", "panic", "hot-key",
}

// String returns the reason's name in headers, metrics and the admin API.
func (r Reason) String() string { return nameOf(reasonNames[:], r) }

// MarshalText returns the reason's name.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText accepts a reason's name.
func (r *Reason) UnmarshalText(text []byte) error { return setByName(r, reasonNames[:], text) }

// failureOr lets the handler's failure outrank any other reason, so that it shows in the counters.
func failureOr(status int, why Reason) Reason {
	if httpcache.Failure(status) {
		return ReasonOriginError
	}
	return why
}

func setByName[T ~uint8](value *T, names []string, name []byte) error {
	i := slices.Index(names, string(name))
	if i < 0 {
		return fmt.Errorf("middleware: %q is no %T", name, *value)
	}
	*value = T(i)
	return nil
}

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("%T(%d)", value, uint8(value))
	}
	return names[value]
}
