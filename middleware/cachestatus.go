package middleware

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// FallbackHeader marks a response from a fallback handler. Its value is the [Reason].
const FallbackHeader = "Snowshed-Fallback"

// A forward is RFC 9211's word for why a request went on toward the handler.
type forward string

const (
	forwardBypass   forward = "bypass"
	forwardMethod   forward = "method"
	forwardMiss     forward = "uri-miss"
	forwardVaryMiss forward = "vary-miss"
	forwardStale    forward = "stale"
)

// cacheStatus returns our member of the Cache-Status field (RFC 9211).
func cacheStatus(o Outcome, fwd forward, ttl time.Duration) string {
	switch o.Source {
	case FromLocal:
		return "snowshed; hit; detail=local"
	case FromRedis:
		return "snowshed; hit; detail=redis"
	case FromStale:
		// A soft purge leaves time on the clock, but only a negative ttl says "stale".
		status := "snowshed; hit; ttl="
		if o.Reason == ReasonOriginError || o.Reason == ReasonPanic || o.Reason == ReasonDeadline {
			status = "snowshed; fwd=stale; ttl="
		}
		return status + strconv.Itoa(min(int(ttl/time.Second), -1)) + "; detail=stale-" + o.Reason.String()
	case FromFill:
		return "snowshed; fwd=" + string(fwd) + "; collapsed"
	case FromOrigin:
		if o.Reason == NoReason {
			return "snowshed; fwd=" + string(fwd) + "; stored"
		}
		return "snowshed; fwd=" + string(fwd) + "; detail=" + o.Reason.String()
	default:
		return "snowshed; detail=" + o.Source.String() + "-" + o.Reason.String()
	}
}

// addCacheStatus puts our member after those of any cache nearer the origin.
func addCacheStatus(header http.Header, member string) {
	header["Cache-Status"] = append(slices.Clip(header["Cache-Status"]), member)
}
