package middleware

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/snowshed/snowshed/internal/httpcache"
)

// The fields that outer middleware sets are never stored, but some say that it has shaped the page.

// declaredSafe reports whether the route has said who may have its responses.
func (v *visit) declaredSafe() bool { return v.Public || v.user != "" }

// outerSetsCookie catches a session or CSRF layer, whose new secret may be in the page.
func (v *visit) outerSetsCookie() bool {
	return !v.declaredSafe() && slices.ContainsFunc(v.w.Header()["Set-Cookie"], func(cookie string) bool { return !v.ignoresCookie(cookie) })
}

// outerRestricts catches authentication that has taken its credentials out of the request.
func (v *visit) outerRestricts() bool { return !v.declaredSafe() && restricted(v.w.Header()) }

func restricted(header http.Header) bool {
	lines := header["Cache-Control"]
	if len(lines) == 0 {
		return false
	}
	control := httpcache.ParseControl(lines)
	return control.NoStore || control.Private
}

// outerVary returns the request fields by which outer middleware may have chosen, say, a language.
// Those that concern only its own fields, or that identify anyway, are left out.
func (v *visit) outerVary() (names []string) {
	for name := range httpcache.Members(v.w.Header()["Vary"]) {
		switch name = http.CanonicalHeaderKey(name); {
		case name == "Origin", name == "Cookie", name == "Authorization", strings.HasPrefix(name, "Access-Control-"):
		default:
			names = append(names, name)
		}
	}
	return names
}

// holdsOuterNonce reports whether a body is tied to this one response's security policy.
func (v *visit) holdsOuterNonce(body []byte) bool {
	return slices.ContainsFunc(v.w.Header()["Content-Security-Policy"], func(policy string) bool {
		_, nonce, found := strings.Cut(policy, "'nonce-")
		nonce, _, _ = strings.Cut(nonce, "'")
		// Templates escape some of base64's characters, so the attribute counts too.
		return found && (bytes.Contains(body, []byte(nonce)) || bytes.Contains(body, []byte("nonce=")))
	})
}
