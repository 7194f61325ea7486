package recorder

import (
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/snowshed/snowshed/internal/httpcache"
)

// Final returns the header as the handler left it, outer middleware's fields included.
func (r *Recorder) Final() http.Header {
	if r.final == nil {
		return r.Header()
	}
	return r.final
}

// A change is what the handler did to one field. One that it removed has no lines.
type change struct {
	name  string
	lines []string
	// appended means that the lines follow those of outer middleware.
	appended, removed bool
}

// changes yields how header differs from what outer middleware had set when Hold was called.
func (r *Recorder) changes(header http.Header) iter.Seq[change] {
	return func(yield func(change) bool) {
		for name, lines := range header {
			c, before := change{name: name, lines: lines}, r.outer[name]
			if untouched(before, lines) {
				continue
			}
			if n := len(before); n > 0 && len(lines) > n && slices.Equal(lines[:n], before) {
				c.lines, c.appended = lines[n:], true
			}
			if !yield(c) {
				return
			}
		}
		for name := range r.outer {
			if _, kept := header[name]; !kept && !yield(change{name: name, removed: true}) {
				return
			}
		}
	}
}

// untouched goes by identity, since setting a field makes a new slice even for an equal value.
func untouched(before, after []string) bool {
	return len(before) > 0 && len(before) == len(after) && &before[0] == &after[0]
}

// apply makes the handler's changes to the client's header. What outer middleware has added
// meanwhile, through a writer that it kept, stays.
func (r *Recorder) apply(header http.Header) {
	client := r.client.Header()
	for c := range r.changes(header) {
		switch {
		case c.removed:
			delete(client, c.name)
		case c.appended || c.name == "Set-Cookie" && r.outer[c.name] == nil:
			client[c.name] = slices.Concat(client[c.name], c.lines)
		default:
			client[c.name] = c.lines
		}
	}
}

// Own returns the handler's part of the header, under canonical names. A field that it removed
// has no lines. Appended lists the fields in which its lines follow those of outer middleware.
func (r *Recorder) Own() (own http.Header, appended []string) {
	own = make(http.Header)
	for c := range r.changes(r.Final()) {
		name := http.CanonicalHeaderKey(c.name)
		if own[name] != nil {
			c.lines = slices.Concat(own[name], c.lines)
		}
		if own[name] = c.lines; c.appended {
			appended = append(appended, name)
		}
	}
	return own, appended
}

func (r *Recorder) isTrailer(name string) bool {
	return strings.HasPrefix(name, http.TrailerPrefix) || httpcache.HasMember(r.final["Trailer"], name)
}
