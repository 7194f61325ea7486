package recorder

import (
	"net/http"
	"slices"
	"strings"

	"github.com/snowshed/snowshed/internal/httpcache"
)

// Final returns the header as the client would see it, outer middleware's fields
// included.
func (r *Recorder) Final() http.Header {
	if r.final == nil {
		return r.Header()
	}
	return r.final
}

// Own returns the handler's part of the header, under canonical names. A field
// that it removed has no lines. Appended lists the fields in which its lines
// follow those of outer middleware. Own must be called before the header is sent.
func (r *Recorder) Own() (own http.Header, appended []string) {
	outer, final := r.client.Header(), r.Final()
	own = make(http.Header, len(final))
	for name, lines := range final {
		before := outer[name]
		if n := len(before); n > 0 && len(lines) >= n {
			// Setting a field makes a new slice, even for an equal value.
			if len(lines) == n && &lines[0] == &before[0] {
				continue
			}
			if len(lines) > n && slices.Equal(lines[:n], before) {
				lines, appended = lines[n:], append(appended, name)
			}
		}
		if name = http.CanonicalHeaderKey(name); own[name] != nil {
			lines = slices.Concat(own[name], lines)
		}
		own[name] = lines
	}
	for name := range outer {
		if _, kept := final[name]; !kept {
			own[name] = nil
		}
	}
	return own, appended
}

func (r *Recorder) isTrailer(name string) bool {
	return strings.HasPrefix(name, http.TrailerPrefix) || httpcache.HasMember(r.final["Trailer"], name)
}
