package middleware

import (
	"context"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/cache"
)

// inlineFor is how long a route refreshes inline after a replay has failed to arrive.
const inlineFor = time.Minute

// A replay is a request of our own, sent through the root handler. Routers recycle their
// contexts, so calling the next handler from another goroutine would mix requests up.
type replay struct {
	// fill is the refresh that the replay is to lead, for the route with that prefix and
	// the key with that name. It is nil in a warm-up.
	fill         *cache.Fill
	prefix, name string
	// stale is the entry that is being refreshed.
	stale   *cache.Entry
	arrived atomic.Bool
}

// send runs the replay, and returns what came of it.
func (p *replay) send(ctx context.Context, root http.Handler, r *http.Request) (status int, o Outcome) {
	w := &discardWriter{header: make(http.Header)}
	// Routers and proxies wait on the end of a request's context.
	ctx, cancel := context.WithCancel(context.WithValue(ctx, scopeKey{}, &scope{replay: p, outcome: &o}))
	defer cancel()
	root.ServeHTTP(w, r.WithContext(ctx))
	return max(w.status, http.StatusOK), o
}

type discardWriter struct {
	header http.Header
	status int
}

func (w *discardWriter) Header() http.Header         { return w.header }
func (w *discardWriter) Write(p []byte) (int, error) { return len(p), nil }
func (w *discardWriter) Flush()                      {}

func (w *discardWriter) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
}

// These are for [http.ResponseController], whose errors a handler may take for a failure.
func (w *discardWriter) SetReadDeadline(time.Time) error  { return nil }
func (w *discardWriter) SetWriteDeadline(time.Time) error { return nil }
func (w *discardWriter) EnableFullDuplex() error          { return nil }

// CloseNotify is for gin, which asserts that its writer has one.
func (w *discardWriter) CloseNotify() <-chan bool { return nil }

// rootFor returns the handler to replay through, or nil if there is none or a replay would
// lack the values that the server puts in its requests' contexts.
func (c *Cache) rootFor(server *http.Server) http.Handler {
	switch {
	case server != nil && (server.BaseContext != nil || server.ConnContext != nil):
		return nil
	case c.root != nil || server == nil:
		return c.root
	case server.Handler == nil:
		return http.DefaultServeMux
	}
	return server.Handler
}

func serverOf(ctx context.Context) *http.Server {
	server, _ := ctx.Value(http.ServerContextKey).(*http.Server)
	return server
}

func (m *miss) noteServer() {
	if server := serverOf(m.r.Context()); server != nil && m.cache.server.Load() != server {
		m.cache.server.Store(server)
	}
}

// wantsRefresh reports whether a stale entry, or a hot one that soon will be, is due.
func (v *visit) wantsRefresh() bool {
	return v.cache.store.Due(v.entry, v.now) && (v.freshness == cache.Stale || v.user == "" && v.cache.hot.Hot(v.entry.Name()))
}

// refreshInBackground reports false if the route can't replay its requests.
func (v *visit) refreshInBackground(name []byte) bool {
	rt, server, local := v.route, serverOf(v.r.Context()), v.r.Context().Value(http.LocalAddrContextKey)
	root := rt.cache.rootFor(server)
	if root == nil || v.now < cache.Instant(rt.inlineUntil.Load()) {
		return false
	}
	r := replica(v.r)
	if r == nil {
		return false
	}
	key := v.key(name)
	p := &replay{prefix: rt.prefix, name: key.Name, stale: v.entry}
	key.Name = v.entry.Name()
	rt.cache.store.Refresh(key, v.entry, rt.Timeout, decodeValue, func(ctx context.Context, f *cache.Fill) {
		if server != nil {
			ctx = context.WithValue(context.WithValue(ctx, http.ServerContextKey, server), http.LocalAddrContextKey, local)
		}
		p.fill = f
		defer rt.checkArrival(p)
		p.send(ctx, root, r)
	})
	return true
}

func (rt *route) checkArrival(p *replay) {
	if !p.arrived.Load() {
		rt.inlineUntil.Store(int64(rt.cache.store.Now()) + int64(inlineFor))
	}
}

// replica returns the request as it reached the server, sharing nothing with r.
func replica(r *http.Request) *http.Request {
	target := r.RequestURI
	if target == "" {
		target = r.URL.RequestURI()
	}
	u, err := url.ParseRequestURI(target)
	if err != nil {
		return nil
	}
	return &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: target, Host: r.Host, Header: r.Header.Clone(), Body: http.NoBody,
		Proto: r.Proto, ProtoMajor: r.ProtoMajor, ProtoMinor: r.ProtoMinor, RemoteAddr: r.RemoteAddr, TLS: r.TLS,
	}
}

// serveReplay leads the refresh that a replay carries. It returns false for a replay that
// is to be served like any request: a warm-up, or a refresh of another route.
func (m *miss) serveReplay() bool {
	p := m.scope.replay
	if p.fill == nil || p.prefix != m.prefix || p.arrived.Load() {
		return false
	}
	m.freshness = cache.Gone
	m.consider(p.stale)
	// Outer middleware may have made another request of it this time.
	p.arrived.Store(p.name == m.base.Name)
	if p.name == m.base.Name && m.freshness != cache.Gone {
		m.fill(p.fill, fillShared)
	} else {
		// Or the entry was purged on the way, and the next request fills it.
		m.standIn(&setback{reason: ReasonRefreshing})
	}
	return true
}
