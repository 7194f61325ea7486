package admin

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// An endpoint is one method on "/word", or on "/word/{name}" if it is named.
type endpoint struct {
	method, word string
	named        bool
	serve        func(w http.ResponseWriter, r *http.Request, name string) error
}

// A router can't know where it is mounted, so it matches endpoints against the end of a path.
type router struct {
	Config
	endpoints []endpoint
	// page answers the GETs that are for no endpoint, the mount path among them. It may be nil.
	page http.Handler
}

// A match is one way to read a path.
type match struct {
	endpoint
	name string
}

func newRouter(cfg Config, page http.Handler, endpoints ...endpoint) (http.Handler, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	return &router{Config: cfg, endpoints: endpoints, page: page}, nil
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	matches := rt.match(r.URL.EscapedPath())
	if rt.page != nil && wantsPage(r, matches) {
		rt.page.ServeHTTP(w, r)
		return
	}
	err := rt.admit(r)
	if err == nil {
		err = dispatch(w, r, matches)
	}
	if err != nil {
		problemOf(err).write(w)
	}
}

// match returns every reading of a path, that with the shortest mount path first.
func (rt *router) match(path string) (matches []match) {
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	// A name has up to 128 bytes, which bounds the work for a path of any length.
	segments = segments[max(0, len(segments)-130):]
	for i, segment := range segments {
		for _, e := range rt.endpoints {
			if rest := segments[i+1:]; e.word == segment && e.named == (len(rest) > 0) {
				name, _ := url.PathUnescape(strings.Join(rest, "/")) // an escaped path always unescapes
				if e.named && strings.HasSuffix(path, "/") {
					matches = append(matches, match{e, name + "/"})
				}
				matches = append(matches, match{e, name})
			}
		}
	}
	return matches
}

func wantsPage(r *http.Request, matches []match) bool {
	if methodOf(r) != http.MethodGet {
		return false
	}
	// The mount path may itself end in a word such as "status".
	browsing := strings.HasSuffix(r.URL.Path, "/") && strings.Contains(r.Header.Get("Accept"), "text/html")
	return browsing || !slices.ContainsFunc(matches, func(m match) bool { return !m.named })
}

func methodOf(r *http.Request) string {
	if r.Method == http.MethodHead {
		return http.MethodGet
	}
	return r.Method
}

// dispatch serves the first reading that works. One that fails has changed nothing.
func dispatch(w http.ResponseWriter, r *http.Request, matches []match) error {
	usable := slices.DeleteFunc(slices.Clone(matches), func(m match) bool { return m.method != methodOf(r) })
	if len(usable) == 0 {
		return noEndpoint(w, matches)
	}
	rewind, err := bufferBody(w, r)
	if err != nil {
		return err
	}
	var failures []error
	for _, m := range usable {
		err := m.serve(w, rewind(), m.name)
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	// A reading that failed for more than its name is likely the one that was meant.
	return failures[max(0, slices.IndexFunc(failures, func(err error) bool { return !errors.Is(err, ErrUnknown) }))]
}

func noEndpoint(w http.ResponseWriter, matches []match) error {
	if len(matches) == 0 {
		return &problemError{Status: http.StatusNotFound, Detail: "no such endpoint"}
	}
	var methods []string
	for _, m := range matches {
		methods = append(methods, m.method)
	}
	slices.Sort(methods)
	allowed := strings.Join(slices.Compact(methods), ", ")
	w.Header().Set("Allow", allowed)
	return &problemError{Status: http.StatusMethodNotAllowed, Detail: "want the method " + allowed}
}
