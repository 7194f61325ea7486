package middleware

import (
	"net/http"
	"slices"
	"strings"

	"github.com/snowshed/snowshed/internal/httpcache"
)

// inspect reads the request, and returns why it bypasses the cache if it does.
func (v *visit) inspect() Reason {
	r := v.r
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return ReasonMethod
	}
	v.traits = httpcache.Inspect(r.Header, v.HarmlessHeaders)
	switch {
	case v.traits&httpcache.MethodOverride != 0 || httpcache.OverriddenByQuery(r):
		return ReasonMethod
	case v.traits&httpcache.Streaming != 0:
		return ReasonStream
	case v.traits&httpcache.OtherRange != 0:
		return ReasonPrecondition
	case hasBody(r):
		return ReasonRequestBody
	}
	if v.Scope != nil {
		v.user = v.Scope(r)
	}
	v.identified = !v.declaredSafe() && (v.identifiesCaller() || restricted(v.w.Header()))
	return NoReason
}

func (v *visit) identifiesCaller() bool {
	r := v.r
	if v.traits&httpcache.Identified != 0 || r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		return true
	}
	for _, name := range v.IdentifyingHeaders {
		if r.Header[name] != nil {
			return true
		}
	}
	return v.traits&httpcache.HasCookie != 0 && len(v.keptCookies(r.Header["Cookie"])) > 0
}

// keptCookies returns the lines of a Cookie field without the cookies that are ignored.
func (rt *route) keptCookies(lines []string) []string {
	if len(rt.IgnoreCookies) == 0 {
		return lines
	}
	var kept []string
	for _, line := range lines {
		for cookie := range strings.SplitSeq(line, ";") {
			if cookie = strings.TrimSpace(cookie); cookie != "" && !rt.ignoresCookie(cookie) {
				kept = append(kept, cookie)
			}
		}
	}
	if len(kept) > 1 {
		return slices.Clip(append(kept[:0], strings.Join(kept, "; ")))
	}
	return kept
}

// ignoresCookie takes a cookie as it stands in Cookie or Set-Cookie.
func (rt *route) ignoresCookie(cookie string) bool {
	name, _, _ := strings.Cut(cookie, "=")
	return matchesAny(rt.IgnoreCookies, strings.TrimSpace(name))
}
