package middleware

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/httpcache"
)

// A candidate is the handler's response while it is being judged for storing.
type candidate struct {
	// Response holds the handler's own fields, without those of outer middleware.
	httpcache.Response
	appended []string
	// confirmed is the stored response that a 304 has confirmed, if one has.
	confirmed *response

	contentType string
	vary        []string
	tags        []string
	lifetime    expiry.Lifetime
	// control replaces Cache-Control downstream, and alsoVary adds to Vary there.
	control  string
	alsoVary []string
	// provisional means that it was built from stale or degraded parts.
	provisional bool
}

func (fl *filler) newCandidate(status int) *candidate {
	c := &candidate{contentType: fl.x.Final().Get("Content-Type")}
	var header http.Header
	header, c.appended = fl.x.Own()
	if status == http.StatusNotModified && fl.confirming != nil {
		c.confirmed, c.tags = responseOf(fl.confirming), slices.Clip(fl.confirming.Tags())
		stored := c.confirmed.header()
		httpcache.Freshen(stored, header)
		status, header, c.appended = c.confirmed.status, stored, append(c.appended, c.confirmed.appended()...)
	}
	c.Response = httpcache.NewResponse(status, header)
	c.tags = slices.AppendSeq(c.tags, httpcache.Members(slices.Concat(header["Cache-Tag"], fl.w.Header()["Cache-Tag"])))
	return c
}

// judge returns why the header rules out storing, or works out how to store.
func (fl *filler) judge(c *candidate) Reason {
	var varyOK bool
	c.vary, varyOK = httpcache.Vary(slices.Concat(c.Header["Vary"], fl.outerVary()))
	switch {
	case httpcache.Endless(c.contentType) || c.Status == http.StatusSwitchingProtocols || c.length() > fl.MaxBytes:
		return ReasonStream
	case c.Control.NoStore || fl.forbidsStoring():
		return ReasonNoStore
	case c.Control.Private:
		return ReasonPrivate
	case c.grantsCredential(fl.declaredSafe()):
		return ReasonSetCookie
	case (fl.identified || fl.outerSetsCookie() || fl.outerRestricts()) && !c.Control.Shared():
		return ReasonIdentified
	case !c.StorableStatus():
		return ReasonStatus
	case !varyOK:
		return ReasonVary
	}
	return fl.applyWishes(c)
}

func (c *candidate) grantsCredential(declaredSafe bool) bool {
	for name, lines := range c.Header {
		if len(lines) > 0 && (strings.HasPrefix(name, "Set-Cookie") || !declaredSafe && !c.Control.Shared() && httpcache.Grants(name)) {
			return true
		}
	}
	return false
}

// length returns the declared length of the body, or -1.
func (c *candidate) length() int {
	if lines := c.Header["Content-Length"]; len(lines) > 0 {
		if n, err := strconv.Atoi(lines[0]); err == nil {
			return n
		}
	}
	return -1
}

// applyWishes works out the lifetime from what the handler has asked so far.
func (fl *filler) applyWishes(c *candidate) Reason {
	wishes, now := fl.collector.Wishes(), time.Now()
	var ok bool
	c.lifetime, ok = c.Lifetime(fl.rule, wishes, now)
	c.tags = append(c.tags, wishes.Tags...)
	slices.Sort(c.tags)
	c.tags = slices.Compact(c.tags)
	switch {
	case wishes.NoStore:
		return ReasonNoStore
	case !ok && (fl.TTL > 0 || c.Status >= http.StatusInternalServerError):
		return ReasonStatus
	case !ok || c.useless():
		return ReasonNoLifetime
	case len(c.tags) > cache.MaxTags:
		return ReasonTooManyTags
	}
	c.provisional = wishes.Provisional
	c.control, c.alsoVary = fl.downstreamControl(c, wishes, now), fl.KeyHeaders
	if fl.CacheControl != "" && !fl.Public && !c.Control.Shared() {
		// A cache downstream must not give the anonymous page to those who have signed in.
		c.alsoVary = slices.Concat(c.alsoVary, []string{"Authorization", "Cookie"})
	}
	return NoReason
}

// alwaysAsk reports whether the handler must be consulted before every use.
func (c *candidate) alwaysAsk() bool {
	return c.lifetime.Fresh+c.lifetime.WhileRefreshing <= c.lifetime.Age
}

// useless reports whether an entry could never serve, nor save the handler any work.
func (c *candidate) useless() bool {
	return c.alwaysAsk() && c.lifetime.Fresh+c.lifetime.OnFailure <= c.lifetime.Age &&
		len(c.Header["Etag"])+len(c.Header["Last-Modified"]) == 0
}

// downstreamControl returns the Cache-Control for browsers and proxies, or "" to leave
// the handler's.
func (fl *filler) downstreamControl(c *candidate, wishes expiry.Wishes, now time.Time) string {
	control, downstream := "", c.Response
	if fl.CacheControl != "" && c.Status < http.StatusBadRequest && !c.Control.NoCache {
		control, downstream.Control = fl.CacheControl, httpcache.ParseControl([]string{fl.CacheControl})
	}
	if !wishes.NotAfter.IsZero() && !downstream.Control.NoStore {
		capped, _ := downstream.Cap(c.lifetime.Age+wishes.NotAfter.Sub(now), now)
		control = cmp.Or(capped, control)
	}
	if wishes.Provisional && !downstream.Control.NoStore {
		control = "no-cache"
	}
	if fl.user != "" && !strings.Contains(control, "private") {
		return httpcache.Privately(cmp.Or(control, strings.Join(c.Header["Cache-Control"], ", ")))
	}
	return control
}

// incomplete reports whether a finished body may not be all that a plain GET would get.
func (fl *filler) incomplete(c *candidate, body []byte) bool {
	switch {
	case c.confirmed != nil:
		return false
	case fl.x.HasTrailers(), !fl.x.detached && fl.r.Context().Err() != nil:
		return true
	case fl.mode == passAlone && (fl.r.Method == http.MethodHead || fl.traits&httpcache.Ranged != 0 || len(c.Header["Content-Encoding"]) > 0):
		return true
	case fl.mode == passAlone && len(c.vary) > 0:
		// The handler had the client's own header, and may have changed the fields that select.
		return true
	case c.Status == http.StatusNoContent:
		return false
	}
	// After a HEAD, the router may have chosen a handler that never writes a body.
	return c.length() >= 0 && c.length() != len(body) || fl.r.Method == http.MethodHead && len(body) == 0
}

// direct gives a header that is sent before it is stored the same directions for caches
// downstream that its hits will have.
func (c *candidate) direct(header http.Header) {
	if c.control != "" {
		httpcache.Restrict(header, c.control)
	}
	if len(c.alsoVary) > 0 {
		header["Vary"] = []string{joinVary(header["Vary"], c.alsoVary)}
	}
}

func joinVary(lines, names []string) string {
	lines = slices.Clip(lines)
	for _, name := range names {
		if !httpcache.HasMember(lines, name) {
			lines = append(lines, name)
		}
	}
	return strings.Join(lines, ", ")
}
