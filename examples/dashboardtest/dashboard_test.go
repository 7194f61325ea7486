//go:build browser

package dashboardtest_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/go-chi/chi/v5"

	"github.com/snowshed/snowshed"
)

const (
	token  = "on-call-token"
	markup = "<img/src=x/onerror=document.title=1>"
)

type site struct {
	*httptest.Server
	shield *snowshed.Shield
	calls  atomic.Int64
}

func startSite(t *testing.T) *site {
	t.Helper()
	shield, err := snowshed.New(snowshed.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shield.Close() })
	s, r := &site{shield: shield}, chi.NewRouter()
	fallback := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "name and price") })
	r.With(shield.Protect("product", snowshed.Policy{TTL: 30 * time.Minute, Fallback: fallback})).Get("/products/{id}", s.product)
	r.Mount("/ops/admin", shield.Admin(token))
	shield.Feature("a/b "+markup, "")
	s.Server = httptest.NewServer(r)
	t.Cleanup(s.Close)
	return s
}

func (s *site) product(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Tag", "product:"+chi.URLParam(r, "id")+", <b>tag</b>")
	fmt.Fprintf(w, "full page %d", s.calls.Add(1))
}

func (s *site) get(target string) string {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, target, nil)
	r.Host = s.Listener.Addr().String()
	s.Config.Handler.ServeHTTP(w, r)
	return w.Body.String()
}

func (s *site) expect(t *testing.T, target, want string) {
	t.Helper()
	if got := s.get(target); got != want {
		t.Fatalf("%s is %q, want %q", target, got, want)
	}
}

func (s *site) signIn(t *testing.T, path string) tab {
	t.Helper()
	b := openTab(t, s.URL+path)
	b.press("#token", token+"\n")
	b.await("#verdict", "Nothing is wrong")
	return b
}

func TestDashboardSignsInDegradesAndPurgesByKeyboard(t *testing.T) {
	s := startSite(t)
	b := openTab(t, s.URL+"/ops/admin")
	b.press("#token", "wrong\n")
	b.await("#sign-in-error", "refused")
	b.press("#token", token+"\n")
	b.await("#verdict", "Nothing is wrong")
	s.expect(t, "/products/1", "full page 1")

	b.press("#reason", "database is slow")
	b.press(`[aria-label="On: switch product"]`, "\n")
	b.await("#verdict", `Switch "product" degrades 100% of clients`)
	b.await("#audit", "database is slow")
	s.expect(t, "/products/2", "name and price")
	if got := b.text("document.activeElement.ariaLabel"); got != "On: switch product" {
		t.Errorf("after an update the focus is on %q", got)
	}

	b.press("#overrides button", "\n")
	b.await("#verdict", "Nothing is wrong")
	s.expect(t, "/products/1", "full page 1")
	b.press("#purge-value", "product:1\n")
	b.await("#audit", `purged tag "product:1"`)
	s.expect(t, "/products/1", "full page 2")

	kept := b.text(`[location.href, document.cookie, JSON.stringify([localStorage, sessionStorage]), performance.getEntries().map(e => e.name)]`)
	if strings.Contains(kept, token) {
		t.Errorf("the token is in a URL or in storage: %s", kept)
	}
}

func TestDashboardChangesSharesBreakersAndLimits(t *testing.T) {
	s := startSite(t)
	b := s.signIn(t, "/ops/admin/")
	b.press(`[aria-label="Share in percent: switch product"]`, "25\n")
	b.await("#verdict", "degrades 25% of clients")
	b.press(`[aria-label="Hold open: breaker product"]`, "\n")
	b.await("#verdict", "is held open")
	b.press("#limit-value", "-1\n")
	b.await("#receipt", "max_in_flight")
	b.press("#limit-value", "\b\b3\n")
	b.await("#budgets", "0 of 3 in flight")

	s.Close()
	b.await("#verdict", "not answering")
}

func TestDashboardShowsMarkupAsTextAndFitsAPhone(t *testing.T) {
	s := startSite(t)
	target := "/products/1?q=" + markup + strings.Repeat("x", 200)
	b := s.signIn(t, "/ops/admin/")
	b.do(chromedp.EmulateViewport(360, 740))
	for range 5000 {
		s.get(target)
	}
	b.await("#hot", markup)
	b.do(chromedp.SetValue(chromedp.CSS("#explain-url"), target))
	b.press("#explain-url", "\n")
	b.await("#explanation", markup)
	b.await("#explanation", "<b>tag</b>")
	b.press(`[aria-label="On: switch a/b `+markup+`"]`, "\n")
	b.await("#verdict", markup)

	if got := b.text(`document.querySelectorAll('img, #explanation b').length`); got != "0" {
		t.Errorf("%s elements were made from data", got)
	}
	if got := b.text("document.documentElement.scrollWidth <= innerWidth"); got != "true" {
		t.Error("the page scrolls sideways on a phone")
	}
}
