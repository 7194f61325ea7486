package middleware

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/httpcache"
	"github.com/snowshed/snowshed/internal/wire"
)

const (
	// separator can't occur in a route's name, a host or a request target.
	separator = "\x00"
	// keyBuffer holds most keys without allocating.
	keyBuffer = 256
	// maxKey is the length past which a key is replaced by its digest.
	maxKey = 512
)

// appendKey appends the name of the request's entry:
//
//	route ∅ version ∅ scheme://host ∅ target { ∅ kind length value }
//
// The parts that may hold secrets go in as digests.
func (v *visit) appendKey(b []byte) []byte {
	r := v.r
	if b = append(b, v.prefix...); r.TLS != nil {
		b = append(b, "https://"...)
	} else {
		b = append(b, "http://"...)
	}
	b = append(append(b, r.Host...), separator...)
	if u := r.URL; r.RequestURI == u.Path && u.Path != "" && u.RawQuery == "" && u.Scheme == "" && !v.filter.active() {
		b = append(b, u.Path...) // the common case, in which there is nothing to work out
	} else {
		b = v.appendTarget(b)
	}
	if v.traits.Forwarded() {
		b = v.appendForwarded(b)
	}
	if len(v.KeyHeaders) > 0 || v.Key != nil || v.user != "" {
		b = v.appendOwnParts(b)
	}
	if len(b) > maxKey {
		sum := sha256.Sum256(b)
		b = hex.AppendEncode(append(b[:len(v.prefix)], '#'), sum[:])
	}
	return b
}

func schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return "https"
	}
	return "http"
}

// targetOf returns the path and query as the client sent them. Unlike r.URL, it is not
// changed by StripPrefix.
func targetOf(r *http.Request) string {
	target := r.RequestURI
	if strings.HasPrefix(target, "/") {
		return target
	}
	if _, rest, absolute := strings.Cut(target, "://"); absolute {
		if i := strings.IndexAny(rest, "/?"); i >= 0 && rest[i] == '/' {
			return rest[i:]
		}
	}
	return r.URL.RequestURI()
}

// appendTarget also covers outer middleware that has sent the request somewhere else, which
// it may not do for every client.
func (v *visit) appendTarget(b []byte) []byte {
	target, u := targetOf(v.r), v.r.URL
	path, query, _ := strings.Cut(target, "?")
	if !v.filter.active() {
		b = append(b, target...)
	} else {
		b = append(append(append(b, path...), '?'), v.filter.apply(query)...)
	}
	if u.Path != path && u.EscapedPath() != path {
		b = appendPart(b, 'p', u.Path)
	}
	if u.RawQuery != query {
		b = appendPart(b, 'q', v.filter.apply(u.RawQuery))
	}
	if u.Scheme != "" && u.Scheme != schemeOf(v.r) {
		b = appendPart(b, 's', u.Scheme)
	}
	return b
}

func (v *visit) appendForwarded(b []byte) []byte {
	traits := v.traits
	for name := traits.NextForwarding(); name != ""; name = traits.NextForwarding() {
		if name != "Forwarded" {
			b = v.appendFields(append(b, separator+"f"...), []string{name})
			continue
		}
		var buffer [64]byte
		if shaping := httpcache.AppendForwarded(buffer[:0], v.r.Header[name]); len(shaping) > 0 {
			b = appendPart(b, 'F', shaping)
		}
	}
	return b
}

// appendOwnParts appends what the route has asked to be keyed by.
func (v *visit) appendOwnParts(b []byte) []byte {
	start := len(b)
	if b = appendPart(v.appendFields(b, v.KeyHeaders), 'u', v.user); v.Key != nil {
		b = appendPart(b, 'k', v.Key(v.r))
	}
	sum := digestOf(b[start:])
	return appendPart(b[:start], 'd', sum[:])
}

func appendPart[S string | []byte](b []byte, kind byte, value S) []byte {
	return wire.AppendString(append(append(b, separator...), kind), value)
}

func (v *visit) key(name []byte) cache.Key {
	return cache.Key{Name: string(name), Group: v.Name, Subject: subjectOf(targetOf(v.r), v.filter)}
}

// hideUnkeyed takes out of r what the key leaves out, so that the handler can't be swayed by it.
// If the route ignores cookies, r must have a header of its own.
func (v *visit) hideUnkeyed(r *http.Request) {
	if v.traits&httpcache.HasCookie != 0 && len(v.IgnoreCookies) > 0 {
		if r.Header["Cookie"] = v.keptCookies(r.Header["Cookie"]); len(r.Header["Cookie"]) == 0 {
			delete(r.Header, "Cookie")
		}
	}
	if !v.filter.active() {
		return
	}
	u := *r.URL
	u.RawQuery, u.ForceQuery = v.filter.apply(u.RawQuery), false
	r.URL, r.Form = &u, nil
	if path, query, ok := strings.Cut(r.RequestURI, "?"); ok {
		r.RequestURI = strings.TrimSuffix(path+"?"+v.filter.apply(query), "?")
	}
}
