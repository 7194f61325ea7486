package middleware

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/hotkey"
	"github.com/snowshed/snowshed/internal/httpcache"
)

func (v *visit) deliverEntry(source Source, why Reason, fwd forward) {
	v.deliver(responseOf(v.entry), v.entry, Outcome{Route: v.Name, Source: source, Reason: why}, fwd)
}

// deliver is the one exit of every response that is sent from a copy. Its entry is nil if
// it was not stored.
func (v *visit) deliver(resp *response, e *cache.Entry, o Outcome, fwd forward) {
	v.scope.report(v.Stats, o)
	if hotkey.Sample() && e != nil && v.scope.replay == nil {
		v.observe(e.Name(), true)
	}
	h := headerWriter{header: v.w.Header()}
	h.hasOuter = len(h.header) > 0
	// Compression outside would encode our gzip again, or leave our length wrong.
	outerEncodes := h.hasOuter && (h.header["Content-Encoding"] != nil || httpcache.HasMember(h.header["Vary"], "Accept-Encoding"))
	body := &resp.plain
	if resp.gzipped.body != nil && v.traits&(httpcache.Gzip|httpcache.Ranged|httpcache.Precondition) == httpcache.Gzip && !outerEncodes {
		body = &resp.gzipped
	}
	h.setStored(resp, resp.ownLines(body))
	v.setOwn(&h, resp, e, o, fwd)
	var coding []string
	if body == &resp.gzipped {
		coding = h.set("Content-Encoding", "gzip")
	}
	if body.etag != "" {
		h.set("Etag", body.etag)
	}
	conditional := v.traits&(httpcache.Conditional|httpcache.Ranged|httpcache.Precondition) != 0
	if conditional && resp.status == http.StatusOK && serveConditional(v.w, v.r, resp, body.body) {
		return
	}
	switch {
	case outerEncodes:
	case body.length != "":
		h.set("Content-Length", body.length)
	case v.r.Method == http.MethodHead && len(body.body) > 0:
		h.set("Content-Length", strconv.Itoa(len(body.body)))
	}
	v.w.WriteHeader(resp.status)
	if coding != nil && h.replaced("Content-Encoding", coding) {
		body = &resp.plain // compression outside that did not look before it claimed the body
	}
	if len(body.body) > 0 && v.r.Method != http.MethodHead {
		_, _ = v.w.Write(body.body) // the client has left
	}
}

// setOwn adds the fields that speak of the cache rather than the content.
func (v *visit) setOwn(h *headerWriter, resp *response, e *cache.Entry, o Outcome, fwd forward) {
	var ttl time.Duration
	if e != nil {
		if age := e.Age(v.now); o.Source != FromOrigin || age >= time.Second {
			h.set("Age", secondsText(age))
		}
		if v.ExposeTags && len(e.Tags()) > 0 {
			h.set("Cache-Tag", strings.Join(e.Tags(), ", "))
		}
		ttl = e.TTL(v.now)
	}
	switch {
	case o.Source == FromStale && v.user != "":
		httpcache.Restrict(h.header, "private, no-cache")
	case o.Source == FromStale && !restricted(h.header):
		httpcache.Restrict(h.header, "no-cache")
	case o.Source != FromStale && resp.control != "" && !restricted(h.header):
		httpcache.Restrict(h.header, resp.control)
	}
	if resp.varyLine != "" {
		h.add("Vary", resp.varyLine)
	}
	h.add("Cache-Status", cacheStatus(o, fwd, ttl))
}

// A headerWriter gives each response its own copy of the lines, all in one allocation, so
// that outer middleware may change them freely.
type headerWriter struct {
	header http.Header
	// hasOuter means that there may be lines in the header already to add to.
	hasOuter bool
	spare    []string
}

// ownLines returns how many lines a plain hit adds to the stored ones.
func (resp *response) ownLines(body *representation) int {
	n := 3 // Age, Cache-Status and ETag
	for _, added := range [...]bool{resp.varyLine != "", body.length != "", body == &resp.gzipped} {
		if added {
			n++
		}
	}
	return n
}

// setStored leaves room for some more lines.
func (h *headerWriter) setStored(resp *response, room int) {
	lines := make([]string, len(resp.lines)+room)
	for i, line := range resp.lines { //nolint:staticcheck // copy costs more for so few
		lines[i] = line
	}
	hasOuter := h.hasOuter
	for _, f := range resp.fields {
		own := lines[:f.count:f.count]
		lines = lines[f.count:]
		switch {
		case f.appended && hasOuter:
			own = slices.Concat(h.header[f.name], own)
		case f.name == "Cache-Status":
			h.hasOuter = true
		}
		h.header[f.name] = own
	}
	h.spare = lines
}

func (h *headerWriter) set(name, line string) (lines []string) {
	if len(h.spare) == 0 {
		h.spare = make([]string, 1)
	}
	h.spare[0] = line
	lines, h.spare = h.spare[:1:1], h.spare[1:]
	h.header[name] = lines
	return lines
}

// replaced reports whether a field has been set again, even to the same value.
func (h *headerWriter) replaced(name string, lines []string) bool {
	now := h.header[name]
	return len(now) == 1 && &now[0] != &lines[0]
}

func (h *headerWriter) add(name, line string) {
	if h.hasOuter {
		if lines := h.header[name]; len(lines) > 0 {
			if !slices.Contains(lines, line) {
				h.header[name] = append(slices.Clip(lines), line)
			}
			return
		}
	}
	h.set(name, line)
}

// digits holds the numbers below 100,000 in five places each, so that an Age of up to a
// day is a substring.
var digits = sync.OnceValue(func() string {
	b := make([]byte, 0, 5*100_000)
	for n := range 100_000 {
		b = append(b, byte('0'+n/10_000), byte('0'+n/1000%10), byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
	}
	return string(b)
})

func secondsText(d time.Duration) string {
	n := int(d / time.Second)
	if n < 100 || n >= 100_000 {
		return strconv.Itoa(n) // which has a table of its own for small numbers
	}
	return strings.TrimLeft(digits()[5*n:5*n+5], "0")
}
