package middleware_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/middleware"
)

func TestAHotKeyNeverMissesAmidAScan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := layout{route: middleware.RouteConfig{TTL: 2 * time.Second}, localBytes: 256 << 10}
		s := l.build(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hot" {
				time.Sleep(50 * time.Millisecond)
			}
			w.WriteHeader(http.StatusOK)
		})
		s.get("/hot")
		for i := range 5000 {
			if s.get("/hot").wantStatusPart(t, "hit; detail=local"); t.Failed() {
				t.Fatalf("at request %d", i)
			}
			if i > 200 {
				s.get("/scan/" + strconv.Itoa(i))
			}
			time.Sleep(2 * time.Millisecond)
		}
		if hot := s.cache.HotKeys(1); len(hot) != 1 || hot[0].Page.URL != "http://example.com/hot" || hot[0].PerSecond < 200 {
			t.Errorf("the hottest key is %+v", hot)
		}
		time.Sleep(time.Second)
	})
}

func TestAHotKeyThatCannotBeCachedLeavesRoomForTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots := must(budget.New(budget.Config{MaxInFlight: 10, Fixed: true}))
		s := layout{route: minute, inside: []piece{middleware.Budget(slots, middleware.BudgetOptions{Route: "site"})}}.
			build(t, slowly(100*time.Millisecond, counting("Cache-Control", "no-store")))
		flood := crowd(3000, func(i int) answer {
			time.Sleep(time.Duration(i) * time.Millisecond)
			return s.get("/hot")
		})
		time.Sleep(time.Second)
		for i := range 5 {
			began := time.Now()
			if a := s.get("/" + strconv.Itoa(i)); a.status != http.StatusOK || time.Since(began) > 250*time.Millisecond {
				t.Errorf("another key got %d after %v", a.status, time.Since(began))
			}
		}
		flood()
	})
}

func TestAHotKeyThatCannotBeCachedCanHaveItsOwnHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := withOptions(middleware.CacheOptions{HotHandler: reply(200, "static")}).build(t, counting("Cache-Control", "no-store"))
		for range 1000 {
			s.get("/hot")
		}
		s.get("/hot").want(t, 200, "static").wantHeader(t, middleware.FallbackHeader, "hot-key")
		s.get("/cold").wantHeader(t, middleware.FallbackHeader, "")
	})
}

func TestAnExplanationSaysWhatIsHeldOrWhyNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, inTurn(counting("Cache-Tag", "page"), counting("Set-Cookie", "a=1")))
		explain := func(path string) middleware.Explanation {
			return must(s.cache.Explain(t.Context(), middleware.Page{URL: "http://example.com" + path}))
		}
		s.get("/a")
		s.get("/b")
		time.Sleep(5 * time.Second)
		if x := explain("/a"); x.Why != "" || len(x.Entries) != 1 || x.Entries[0].Key != "http://example.com/a" ||
			x.Entries[0].AgeSeconds != 5 || x.Entries[0].FreshForSeconds < 55 || x.Entries[0].Tags[0] != "page" {
			t.Errorf("got %+v", x)
		}
		for path, want := range map[string]string{"/b": "set-cookie", "/c": "not been asked for"} {
			if why := explain(path).Why; !strings.Contains(why, want) {
				t.Errorf("%s: got %q, want %q in it", path, why, want)
			}
		}
		s.wantCalls(2)
	})
}
