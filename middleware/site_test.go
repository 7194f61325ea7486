package middleware_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/middleware"
)

type piece = func(http.Handler) http.Handler

// A site is one cached route in front of a handler whose calls are counted.
type site struct {
	t     *testing.T
	store *cache.Cache
	cache *middleware.Cache
	root  http.Handler
	calls atomic.Int64
}

// A layout places other middleware around a site's cache, the outermost first.
type layout struct {
	route           middleware.RouteConfig
	outside, inside []piece
	// rootless makes refreshes run inline.
	rootless   bool
	localBytes int64
}

var minute = middleware.RouteConfig{TTL: time.Minute}

func withOptions(options middleware.CacheOptions) layout {
	return layout{route: middleware.RouteConfig{TTL: time.Minute, CacheOptions: options}}
}

// Times at which an entry with a TTL of a minute is surely stale, and surely past refreshing.
const (
	whenStale  = 71 * time.Second
	whenLapsed = 3 * time.Minute
)

func newSite(t *testing.T, handler http.HandlerFunc) *site {
	return layout{route: minute}.build(t, handler)
}

func (l layout) build(t *testing.T, handler http.HandlerFunc) *site {
	t.Helper()
	s, quiet := &site{t: t}, slog.New(slog.DiscardHandler)
	s.store = must(cache.New(cache.Config{Logger: quiet, LocalBytes: l.localBytes}))
	t.Cleanup(s.store.Close)
	cfg := middleware.CacheConfig{Store: s.store, Logger: quiet}
	if !l.rootless {
		cfg.Root = s
	}
	s.cache = must(middleware.NewCache(cfg))
	l.route.Name = "site"
	s.root = wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		handler(w, r)
	}), append(append(l.outside, must(s.cache.Route(l.route))), l.inside...)...)
	return s
}

func wrap(h http.Handler, pieces ...piece) http.Handler {
	for _, around := range slices.Backward(pieces) {
		h = around(h)
	}
	return h
}

// before makes middleware that runs f ahead of the next handler.
func before(f http.HandlerFunc) piece {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f(w, r)
			next.ServeHTTP(w, r)
		})
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func (s *site) purge(p middleware.Purge) { check(s.cache.Purge(s.t.Context(), p)) }

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.root.ServeHTTP(w, r) }

// get takes header fields as pairs of name and value.
func (s *site) get(target string, header ...string) answer {
	return ask(s, request(http.MethodGet, target, header...))
}

// serve puts the site on a real server, for tests outside a synctest bubble.
func (s *site) serve() *httptest.Server {
	server := httptest.NewUnstartedServer(s)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.Start()
	s.t.Cleanup(server.Close)
	return server
}

func (s *site) wantCalls(want int64) {
	s.t.Helper()
	if got := s.calls.Load(); got != want {
		s.t.Errorf("the handler was called %d times, want %d", got, want)
	}
}

func request(method, target string, header ...string) *http.Request {
	r := httptest.NewRequest(method, target, nil)
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	return r
}

// An answer is what a client got. Its status is 0 if a panic reached the server.
type answer struct {
	status int
	header http.Header
	// body has been decoded.
	body string
}

func ask(h http.Handler, r *http.Request) (a answer) {
	defer func() {
		if cause := recover(); cause != nil {
			a = answer{body: fmt.Sprint("panic: ", cause)}
		}
	}()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	result := w.Result()
	defer result.Body.Close()
	body := w.Body.Bytes()
	if result.Header.Get("Content-Encoding") == "gzip" && len(body) > 0 {
		body = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(body)))))
	}
	return answer{status: w.Code, header: result.Header, body: string(body)}
}

func (a answer) want(t *testing.T, status int, body string) answer {
	t.Helper()
	if a.status != status || a.body != body {
		t.Errorf("got %d %.80q (%s), want %d %.80q", a.status, a.body, a.header.Get("Cache-Status"), status, body)
	}
	return a
}

func (a answer) wantHeader(t *testing.T, name, value string) answer {
	t.Helper()
	if got := strings.Join(a.header.Values(name), ", "); got != value {
		t.Errorf("%s is %q, want %q", name, got, value)
	}
	return a
}

func (a answer) wantStatusPart(t *testing.T, part string) answer {
	t.Helper()
	if got := a.header.Get("Cache-Status"); !strings.Contains(got, part) {
		t.Errorf("Cache-Status is %q, want %q in it", got, part)
	}
	return a
}

// crowd starts n requests inside a bubble, and returns once all are blocked. The function
// that it returns waits for their answers.
func crowd(n int, send func(i int) answer) func() []answer {
	var group sync.WaitGroup
	answers := make([]answer, n)
	for i := range answers {
		group.Go(func() { answers[i] = send(i) })
	}
	synctest.Wait()
	return func() []answer {
		group.Wait()
		return answers
	}
}

// counting answers "v1", "v2" and so on, with the given header fields.
func counting(header ...string) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Add(header[i], header[i+1])
		}
		fmt.Fprint(w, "v", n.Add(1))
	}
}

// inTurn gives each call to the next handler, and all later ones to the last.
func inTurn(handlers ...http.HandlerFunc) http.HandlerFunc {
	var n atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		handlers[min(int(n.Add(1)), len(handlers))-1](w, r)
	}
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		io.WriteString(w, body)
	}
}

func slowly(d time.Duration, handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(d)
		handler(w, r)
	}
}

// bubble runs a subtest on a fake clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}
