package snowshed_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/cache"
)

func (n consoleNode) visit(ttl time.Duration, notAfter time.Time, pages int) {
	h := n.Protect("page", snowshed.Policy{TTL: ttl})(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cache.NotAfter(r.Context(), notAfter)
		fmt.Fprint(w, "page")
	}))
	for i := range pages {
		h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, fmt.Sprint("/", ttl, "/", i), nil))
	}
}

func TestStatusGivesTheHitRatioByTier(t *testing.T) {
	n := newConsoleNode(t, snowshed.Config{})
	for range 4 {
		n.visit(time.Hour, time.Now().Add(time.Hour), 2)
	}
	if got := n.Status().Routes[0]; got.Requests != 8 || got.HitRatio != (admin.HitRatio{Local: 0.75}) {
		t.Errorf("the route is at %+v", got)
	}
}

func TestStatusListsOnlyAFewTroubledShards(t *testing.T) {
	n := newConsoleNode(t, snowshed.Config{Dependencies: map[string]snowshed.Dependency{"db": {Shards: 4096}}})
	for shard := 1000; shard < 1500; shard++ {
		n.Guard("db", shard).Breaker.Hold(breaker.Open) //nolint:errcheck // Open can be held
	}
	status := n.Status()
	shards := status.Dependencies[0].Shards
	if shards.Count != 4096 || shards.Open != 500 || len(shards.Troubled) != 20 || shards.Troubled[0].Breaker.Name != "db#1000" {
		t.Errorf("the shards are %+v", shards)
	}
	if text, _ := json.Marshal(status); len(text) > 10_000 {
		t.Errorf("the status takes %d bytes", len(text))
	}
}

func TestForecastShowsTheNextAvalanche(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newConsoleNode(t, snowshed.Config{})
		n.visit(time.Hour, time.Now().Add(20*time.Minute+30*time.Second), 300)
		n.visit(2*time.Hour, time.Now().Add(24*time.Hour), 7)
		first := n.Forecast()
		if first.PerMinute[20] != 300 || first.Peak != 300 || first.PeakInSeconds != 1230 || first.Later != 7 {
			t.Errorf("the forecast is %+v", first)
		}
		time.Sleep(time.Second)
		if n.Forecast() != first {
			t.Error("the local tier was visited again after a second")
		}
		time.Sleep(time.Minute)
		if later := n.Forecast(); later.PerMinute[19] != 300 {
			t.Errorf("a minute later the forecast is %+v", later)
		}
	})
}
