package admin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/budget"
)

const token = "s3cret-token"

// A console is a Shield with a few routes, and its admin handler.
type console struct {
	t      testing.TB
	shield *snowshed.Shield
	site   *http.ServeMux
	admin  http.Handler
	// hang holds the requests for /products/hang until it is closed.
	hang chan struct{}

	mu sync.Mutex
	// calls lists what the origin was asked for.
	calls []string
}

func newConsole(t testing.TB) *console {
	t.Helper()
	c := &console{t: t, site: http.NewServeMux(), hang: make(chan struct{})}
	shield, err := snowshed.New(snowshed.Config{Root: c.site, Logger: slog.New(slog.DiscardHandler), Dependencies: map[string]snowshed.Dependency{
		"db": {Budget: budget.Config{Fixed: true, MaxInFlight: 5}}, "sharded": {Shards: 4},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shield.Close() })
	c.shield, c.admin = shield, shield.Admin(token)
	fallback := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "fallback") })
	c.site.Handle("/products/", shield.Protect("product", snowshed.Policy{TTL: 30 * time.Minute, Fallback: fallback})(http.HandlerFunc(c.origin)))
	c.site.Handle("/orders/", shield.Protect("order", snowshed.Policy{Dependency: "db"})(http.HandlerFunc(c.origin)))
	return c
}

func (c *console) origin(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/products/hang" {
		<-c.hang
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, r.RequestURI)
	w.Header().Set("Cache-Tag", "catalogue")
	fmt.Fprintf(w, "page %d", len(c.calls))
}

// send sends a request as curl -d does. The header lines are such as "Name: value".
func send(h http.Handler, method, target, body string, header ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, strings.NewReader(body))
	if body != "" {
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for _, line := range header {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Set(name, value)
	}
	h.ServeHTTP(w, r)
	return w
}

const bearer = "Authorization: Bearer " + token

func (c *console) send(method, target, body string, header ...string) *httptest.ResponseRecorder {
	return send(c.admin, method, target, body, append(header, bearer)...)
}

func (c *console) must(method, target, body string, header ...string) *httptest.ResponseRecorder {
	c.t.Helper()
	w := c.send(method, target, body, header...)
	if w.Code >= 300 {
		c.t.Fatalf("%s %s: %d %s", method, target, w.Code, w.Body)
	}
	return w
}

func (c *console) expect(target, want string, header ...string) {
	c.t.Helper()
	if got := send(c.site, "GET", target, "", header...).Body.String(); got != want {
		c.t.Fatalf("%s is %q, want %q", target, got, want)
	}
}

func (c *console) switchNamed(name string) admin.SwitchStatus {
	c.t.Helper()
	for _, s := range decode[[]admin.SwitchStatus](c.t, c.must("GET", "/degrade", "")) {
		if s.Name == name {
			return s
		}
	}
	c.t.Fatalf("no switch %q", name)
	return admin.SwitchStatus{}
}

func decode[T any](t testing.TB, w *httptest.ResponseRecorder) (value T) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &value); err != nil {
		t.Fatalf("%v in %d %s", err, w.Code, w.Body)
	}
	return value
}

func expectText(t *testing.T, w *httptest.ResponseRecorder, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("no %s in %s", want, w.Body)
		}
	}
}
