package httpcache

import (
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Cap returns a Cache-Control value under which no cache downstream keeps the
// response past an age of limit, and false if none would keep it anyway.
func (r Response) Cap(limit time.Duration, now time.Time) (string, bool) {
	c := r.Control
	c.SMaxAge = Delta{}
	fresh, explicit := Response{Header: r.Header, Control: c}.explicitFreshness(now)
	if c.NoCache || !explicit && !r.Control.SMaxAge.Set && r.Header.Get("Last-Modified") == "" {
		return "", false
	}
	directives := []string{"max-age=" + seconds(min(fresh, limit))}
	if r.Control.SMaxAge.Set {
		directives = append(directives, "s-maxage="+seconds(min(r.Control.SMaxAge.Value, limit)))
	}
	switch {
	case c.Private:
		directives = append(directives, "private")
	case c.Public:
		directives = append(directives, "public")
	}
	if c.NoTransform {
		directives = append(directives, "no-transform")
	}
	return strings.Join(append(directives, "must-revalidate"), ", "), true
}

func seconds(d time.Duration) string { return strconv.FormatInt(int64(max(d, 0)/time.Second), 10) }

// Restrict sets Cache-Control, and removes the other fields from which a cache
// downstream could take a longer lifetime.
func Restrict(header http.Header, control string) {
	for name := range header {
		if name == "Expires" || name == "Surrogate-Control" || name == "X-Accel-Expires" || strings.HasSuffix(name, "-Cache-Control") {
			delete(header, name)
		}
	}
	header["Cache-Control"] = []string{control}
}

// Privately returns a Cache-Control value with the same lifetime for browsers, and none
// for shared caches.
func Privately(control string) string {
	directives := []string{"private"}
	for member := range Members([]string{control}) {
		if !ParseControl([]string{member}).Shared() {
			directives = append(directives, member)
		}
	}
	return strings.Join(directives, ", ")
}
