package redisstore_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/quota"
	"github.com/snowshed/snowshed/redisstore"
)

// A quotaFleet is some instances on one Redis, and a count of their claims.
type quotaFleet struct {
	tb     testing.TB
	stores []*redisstore.Store
	claims atomic.Int64
}

// newQuotaFleet gives its stores a long timeout, since counts are exact only
// while a busy machine does not make Redis look dead.
func newQuotaFleet[C redis.UniversalClient](tb testing.TB, size int, prefix string, client func() C) *quotaFleet {
	tb.Helper()
	f := &quotaFleet{tb: tb}
	for range size {
		store, err := redisstore.New(redisstore.Config{
			Client: client(), Prefix: prefix, Timeout: 2 * time.Second, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() { _ = store.Close() })
		f.stores = append(f.stores, store)
	}
	f.awaitRedis()
	return f
}

func (f *quotaFleet) awaitRedis() {
	for _, store := range f.stores {
		redistest.Eventually(f.tb, "the fleet is whole", func() bool {
			_, err := store.ClaimQuota(context.Background(), quota.Claim{Key: "probe", Limit: 1, Period: time.Second})
			return err == nil && store.Size() == len(f.stores)
		})
	}
}

type claimCounter struct {
	*redisstore.Store
	claims *atomic.Int64
}

func (c claimCounter) ClaimQuota(ctx context.Context, claim quota.Claim) (quota.Grant, error) {
	c.claims.Add(1)
	return c.Store.ClaimQuota(ctx, claim)
}

// limiters holds one limiter for each instance.
type limiters []*quota.Limiter

func (f *quotaFleet) limit(name, rate string) (ls limiters) {
	for _, store := range f.stores {
		l, err := quota.New(quota.Config{Name: name, Rate: rate, Fleet: claimCounter{store, &f.claims}})
		if err != nil {
			f.tb.Fatal(err)
		}
		ls = append(ls, l)
	}
	return ls
}

// send makes n requests in turn, and returns how many were admitted.
func (ls limiters) send(n int, key string) (admitted int) {
	for i := range n {
		if ls[i%len(ls)].Allow(context.Background(), key).Allowed {
			admitted++
		}
	}
	return admitted
}

func (ls limiters) sendAtOnce(n int, key func(int) string) int {
	var admitted atomic.Int64
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() { admitted.Add(int64(ls[i%len(ls):].send(1, key(i)))) })
	}
	requests.Wait()
	return int(admitted.Load())
}

func wantCount(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

func TestAQuotaHoldsAcrossTheFleet(t *testing.T) {
	check := func(t *testing.T, f *quotaFleet) {
		for limit, least := range map[int]int{1: 1, 20: 20, 300: 285, 2000: 1910} {
			ls := f.limit(strconv.Itoa(limit), fmt.Sprint(limit, "-H"))
			wantCount(t, "in rotation", ls.send(2*limit, "a"), least, limit)
			wantCount(t, "at once", ls.sendAtOnce(2*limit, func(int) string { return "b" }), least, limit)
			wantCount(t, "mostly to one", ls[:2].send(2+limit/50, "c")+ls[2:].send(2*limit, "c"), least, limit)
		}
	}
	t.Run("standalone", func(t *testing.T) { check(t, newQuotaFleet(t, 3, "app", redistest.Start(t).Client)) })
	t.Run("cluster", func(t *testing.T) { check(t, newQuotaFleet(t, 3, "app", redistest.StartCluster(t, false).Client)) })
}

func TestQuotasOfOtherRoutesAndApplicationsStayApart(t *testing.T) {
	server := redistest.Start(t)
	ours, theirs := newQuotaFleet(t, 1, "ours", server.Client), newQuotaFleet(t, 1, "theirs", server.Client)
	for _, ls := range []limiters{ours.limit("a", "5-H"), ours.limit("b", "5-H"), theirs.limit("a", "5-H")} {
		wantCount(t, "admitted", ls.send(10, "client"), 5, 5)
	}
}

func TestAQuotasWaitIsRealAndCostsNoClaims(t *testing.T) {
	f := newQuotaFleet(t, 2, "app", redistest.Start(t).Client)
	ls := f.limit("hourly", "3-H")
	ls.send(4, "a")
	f.claims.Store(0)
	wantCount(t, "admitted", ls.send(1000, "a"), 0, 0)
	wantCount(t, "claims", int(f.claims.Load()), 0, 0)
	wantCount(t, "minutes to wait", int(ls[0].Allow(t.Context(), "a").RetryAfter.Minutes()), 59, 59)

	ls = f.limit("brief", "3-S")
	ls[:1].send(3, "a")
	if d := ls[1].Allow(t.Context(), "a"); !d.Allowed { // A stalled machine may already have waited.
		time.Sleep(d.RetryAfter)
		wantCount(t, "admitted after the wait", ls[1:].send(1, "a"), 1, 1)
	}
}

func TestARepeatedClaimCountsOnce(t *testing.T) {
	store := newQuotaFleet(t, 1, "app", redistest.Start(t).Client).stores[0]
	const most = 1_000_000_000_000_000
	claim := quota.Claim{
		Key: "k", Holder: 1, Limit: most, Period: 366 * 24 * time.Hour, Need: 2, Block: 5,
		Usage: []quota.Usage{{Count: most - 10, For: time.Hour}},
	}
	first, err := store.ClaimQuota(t.Context(), claim)
	if again, _ := store.ClaimQuota(t.Context(), claim); err != nil || first.Count != 7 || again != first {
		t.Fatalf("got %+v, %v and then %+v", first, err, again)
	}
	claim.Holder, claim.Usage, claim.Need = 2, nil, 4
	got, err := store.ClaimQuota(t.Context(), claim)
	if err != nil || got.Count != 3 || got.Others != most-3 || got.Wait.Round(time.Hour) != time.Hour {
		t.Errorf("another holder got %+v, %v", got, err)
	}
}

func TestQuotaKeysExpireAndHoldNoSecret(t *testing.T) {
	server := redistest.Start(t)
	ls := newQuotaFleet(t, 1, "app", server.Client).limit("api", "300-M")
	ls.send(10, "secret")
	key := "app|quota:" + ls[0].Digest("secret")
	ttl, _ := server.Do("ttl", key).Int()
	wantCount(t, "seconds to live", ttl, 60, 120)
	if all := fmt.Sprint(server.Do("keys", "*").Val(), server.Do("hgetall", key).Val()); strings.Contains(all, "secret") {
		t.Errorf("Redis holds %q", all)
	}
}

func TestAQuotaOutlivesWhatHappensToItsKey(t *testing.T) {
	server := redistest.Start(t)
	f := newQuotaFleet(t, 3, "app", server.Client)
	ls := f.limit("api", "30-H")
	for name, fault := range map[string]func(key string){
		"scripts flushed": func(string) { server.Do("script", "flush") },
		"evicted":         func(key string) { server.Do("del", key) },
		"another type":    func(key string) { server.Do("set", key, "garbage") },
		"garbage fields":  func(key string) { server.Do("hset", key, "born", "x", "1", strings.Repeat("\x7f", 40), "2", "") },
		"restarted empty": func(string) { server.Restart() },
	} {
		admitted := ls.send(21, name)
		key := "app|quota:" + ls[0].Digest(name)
		fault(key)
		f.awaitRedis()
		wantCount(t, name, admitted+ls.send(90, name), 27, 33)
		if born, err := server.Do("hget", key, "born").Int64(); err != nil {
			t.Errorf("%s: the key was not rebuilt: %v, %v", name, born, err)
		}
	}
}

func TestWithoutRedisEachInstanceTakesItsShareOfAQuota(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Server){
		"killed":    (*redistest.Server).Kill,
		"frozen":    (*redistest.Server).Freeze,
		"full":      func(s *redistest.Server) { s.Do("config", "set", "maxmemory", 1) },
		"read-only": func(s *redistest.Server) { s.Do("config", "set", "min-replicas-to-write", 1) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			ls := newQuotaFleet(t, 3, "app", server.Client).limit("api", "90-H")
			admitted := ls.send(30, "a")
			fault(server)
			wantCount(t, "a known client", admitted+ls.sendAtOnce(300, func(int) string { return "a" }), 87, 90)
			wantCount(t, "a new client on one instance", ls[:1].send(100, "b"), 30, 30)
		})
	}
}

func TestClientsOfAQuotaShareRoundTripsToASlowRedis(t *testing.T) {
	const clients, latency = 500, 20 * time.Millisecond
	proxy := redistest.NewProxy(t, redistest.Start(t))
	ls := newQuotaFleet(t, 1, "app", proxy.Client).limit("api", "5-H")
	proxy.SetLatency(latency)
	start := time.Now()
	wantCount(t, "admitted", ls.sendAtOnce(clients, strconv.Itoa), clients, clients)
	if taken := time.Since(start); taken > clients*latency/2 {
		t.Errorf("took %v, as if each client waited for the one before", taken)
	}
}

func BenchmarkFleetQuota(b *testing.B) {
	for _, c := range []struct {
		name, rate string
		clients    int
	}{
		{"large/one client", "1000000000-M", 1},
		{"large/1000 clients on blocks", "100000-S", 1000},
		{"large/10000 clients within the allowance", "1000000-M", 10_000},
		{"exact/a million clients", "100-S", 1_000_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := newQuotaFleet(b, 3, "app", redistest.Start(b).Client)
			ls := f.limit("api", c.rate)
			var requests sync.WaitGroup
			b.ResetTimer()
			for worker := range 64 {
				requests.Go(func() {
					for i := worker; i < b.N; i += 64 {
						if ls[worker%3:].send(1, strconv.Itoa(i%c.clients)) == 0 {
							b.Error("refused")
							return
						}
					}
				})
			}
			requests.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
			b.ReportMetric(float64(f.claims.Load())/float64(b.N), "claims/op")
		})
	}
}
