package shedprom_test

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/snowshed/snowshed"
	shedprom "github.com/snowshed/snowshed/adapters/prometheus"
	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/degrade"
	"github.com/snowshed/snowshed/internal/redistest"
)

func newSite(t *testing.T, cfg snowshed.Config) (*snowshed.Shield, http.Handler) {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	shield, err := snowshed.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { shield.Close() })
	page := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "page") })
	return shield, shield.Protect("product", snowshed.Policy{TTL: time.Hour})(page)
}

func sharded(n int) map[string]snowshed.Dependency {
	return map[string]snowshed.Dependency{"db": {Shards: n}}
}

func get(h http.Handler, target string) string {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
	return w.Body.String()
}

func scrape(shield *snowshed.Shield) string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(shedprom.NewCollector(shield))
	return get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/metrics")
}

func TestMetricsFollowTrafficAndOverrides(t *testing.T) {
	shield, site := newSite(t, snowshed.Config{Dependencies: sharded(4)})
	shield.Protect("default", snowshed.Policy{}) // its breaker has the name of the default dependency's
	for range 3 {
		get(site, "/1")
	}
	for _, o := range []admin.Override{
		{Name: "product", Hold: new(breaker.Open)}, {Name: "db#2", Hold: new(breaker.Open)}, {Name: "default", Switch: &degrade.Setting{Share: 0.25}},
	} {
		if _, err := shield.Override(t.Context(), o); err != nil {
			t.Fatal(err)
		}
	}
	get(site, "/2")

	text := scrape(shield)
	for _, want := range []string{
		`snowshed_requests_total{reason="none",route="product",source="origin"} 1`,
		`snowshed_requests_total{reason="none",route="product",source="local"} 2`,
		`snowshed_requests_total{reason="breaker-open",route="product",source="refused"} 1`,
		`snowshed_requests_total{reason="budget",route="product",source="refused"} 0`,
		`snowshed_breaker_state{breaker="product",of="route",state="open"} 1`,
		`snowshed_breaker_held{breaker="product",of="route"} 1`,
		`snowshed_shards{dependency="db",state="closed"} 3`,
		`snowshed_budget_admitted_total{dependency="default"} 1`,
		`snowshed_switch_diverted_ratio{switch="default"} 0.25`,
		`snowshed_overrides{kind="breaker"} 2`,
		`snowshed_local_entries 1`,
	} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("no %s in:\n%s", want, text)
		}
	}
}

func TestMetricsPassTheLinterAndMatchTheAlertsAndTheManual(t *testing.T) {
	shield, _ := newSite(t, snowshed.Config{Redis: redistest.Start(t).Client(), Dependencies: sharded(2)})
	if problems, err := testutil.CollectAndLint(shedprom.NewCollector(shield)); err != nil || len(problems) > 0 {
		t.Errorf("linter: %v, %v", problems, err)
	}
	text, name := scrape(shield), regexp.MustCompile(`snowshed_[a-z_]+`)
	alerts, manual := readFile(t, "alerts.yml"), readFile(t, "../../docs/metrics.md")
	for _, used := range name.FindAllString(alerts+manual, -1) {
		if !strings.Contains(text, "# TYPE "+used+" ") {
			t.Errorf("%s is not exported", used)
		}
	}
	for _, exported := range name.FindAllString(text, -1) {
		if !strings.Contains(manual, "`"+exported+"`") {
			t.Fatalf("%s is not in the manual", exported)
		}
	}
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSeriesDoNotGrowWithShardsOrURLs(t *testing.T) {
	count := func(shards int) int {
		shield, site := newSite(t, snowshed.Config{Dependencies: sharded(shards)})
		for shard := range shards {
			get(site, "/"+strings.Repeat("x", shard))
			if err := shield.Guard("db", shard).Breaker.Hold(breaker.Open); err != nil {
				t.Fatal(err)
			}
		}
		return testutil.CollectAndCount(shedprom.NewCollector(shield))
	}
	if few, many := count(1), count(500); few != many {
		t.Errorf("%d series with one shard, %d with 500", few, many)
	}
}

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

func TestAHitAllocatesNoMoreOnceItIsCollected(t *testing.T) {
	shield, site := newSite(t, snowshed.Config{})
	w, r := discard{make(http.Header)}, httptest.NewRequest(http.MethodGet, "/1", nil)
	hit := func() {
		clear(w.header)
		site.ServeHTTP(w, r)
	}
	before := testing.AllocsPerRun(2000, hit)
	registry := prometheus.NewRegistry()
	registry.MustRegister(shedprom.NewCollector(shield))
	if _, err := registry.Gather(); err != nil {
		t.Fatal(err)
	}
	if after := testing.AllocsPerRun(2000, hit); after > before {
		t.Errorf("a hit allocates %v times, and did %v times before", after, before)
	}
	if text := scrape(shield); !strings.Contains(text, `source="local"} 4001`) {
		t.Errorf("the hits were not counted:\n%s", text)
	}
}
