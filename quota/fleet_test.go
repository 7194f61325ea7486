package quota_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/quota"
)

// A fleet keeps the contract of quota.Fleet in memory, on synctest's clock.
// The redisstore package tests limiters against a real Redis.
type fleet struct {
	size    int
	latency time.Duration
	down    bool

	mu         sync.Mutex
	records    []record
	generation int64
	claims     int
}

type record struct {
	key    string
	holder uint64
	count  int64
	until  time.Time
}

func (f *fleet) Size() int { return f.size }

func (f *fleet) ClaimQuota(_ context.Context, c quota.Claim) (quota.Grant, error) {
	time.Sleep(f.latency)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.claims++; f.down {
		return quota.Grant{}, errDown
	}
	f.records = slices.DeleteFunc(f.records, func(r record) bool {
		return r.key == c.Key && r.holder == c.Holder || time.Until(r.until) <= 0
	})
	hold := func(count int64, d time.Duration) int64 {
		f.records = append(f.records, record{c.Key, c.Holder, count, time.Now().Add(d)})
		return count
	}
	room := func() int64 { return max(c.Limit-f.sum(c.Key, 0), 0) }
	grant := quota.Grant{Others: f.sum(c.Key, 0), Generation: f.generation}
	for _, u := range c.Usage {
		hold(u.Count, u.For)
	}
	need := hold(min(c.Need, room()), c.Period)
	block := hold(min(c.Block, room()), 2*c.Period)
	if grant.Count = need + block; block == 0 && room() == 0 {
		grant.Wait = f.wait(c)
	}
	return grant, nil
}

func (f *fleet) sum(key string, after time.Duration) (sum int64) {
	at := time.Now().Add(after)
	for _, r := range f.records {
		if r.key == key && r.until.After(at) {
			sum += r.count
		}
	}
	return sum
}

func (f *fleet) wait(c quota.Claim) time.Duration {
	slices.SortFunc(f.records, func(a, b record) int { return a.until.Compare(b.until) })
	first := slices.IndexFunc(f.records, func(r record) bool { return f.sum(c.Key, time.Until(r.until)) < c.Limit })
	return time.Until(f.records[first].until)
}

func (f *fleet) restartEmpty() {
	f.records = nil
	f.generation++
}

// inFleet runs a test on three instances.
func inFleet(t *testing.T, rate string, test func(*testing.T, *fleet, []*quota.Limiter)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{size: 3}
		config := quota.Config{Name: "api", Rate: rate, Fleet: f}
		test(t, f, []*quota.Limiter{newLimiter(t, config), newLimiter(t, config), newLimiter(t, config)})
	})
}

func TestAFleetAdmitsItsQuotaHoweverRequestsAreSpread(t *testing.T) {
	for limit, least := range map[int]int{1: 1, 5: 5, 128: 128, 300: 285, 1000: 950, 20_000: 19_000} {
		for name, spread := range map[string]func([]*quota.Limiter) int{
			"in rotation": func(ls []*quota.Limiter) int { return send(2*limit, "a", ls...) },
			"at once": func(ls []*quota.Limiter) int {
				return sendAtOnce(min(2*limit, 3000), "a", ls...) + send(limit, "a", ls...)
			},
			"to one": func(ls []*quota.Limiter) int { return send(2*limit, "a", ls[0]) },
			"leaving blocks behind": func(ls []*quota.Limiter) int {
				return send(2*(limit/200+1), "a", ls[:2]...) + send(2*limit, "a", ls[2])
			},
			"one after another": func(ls []*quota.Limiter) int {
				return send(limit, "a", ls[0]) + send(limit, "a", ls[1]) + send(limit, "a", ls[2])
			},
		} {
			for _, knownSize := range []int{1, 3} {
				inFleet(t, fmt.Sprint(limit, "-H"), func(t *testing.T, f *fleet, ls []*quota.Limiter) {
					f.size, f.latency = knownSize, time.Millisecond
					wantBetween(t, fmt.Sprintf("%s, known size %d", name, knownSize), spread(ls), least, limit)
				})
			}
		}
	}
}

func TestRandomTrafficOverAFleetNeverExceedsTheLimit(t *testing.T) {
	for _, limit := range []int{1, 7, 100, 300, 1000} {
		inFleet(t, fmt.Sprint(limit, "-S"), func(t *testing.T, _ *fleet, ls []*quota.Limiter) {
			checkRandomTraffic(t, limit, ls...)
		})
	}
}

func TestAnEvenClientUnderAFleetsRateIsNeverRefused(t *testing.T) {
	for limit, sent := range map[int]int{50: 50, 300: 285, 2000: 1880} {
		inFleet(t, fmt.Sprint(limit, "-S"), func(t *testing.T, _ *fleet, ls []*quota.Limiter) {
			want(t, ls[0].Rate(), sendEvenly(4*sent, time.Second/time.Duration(sent), ls...), 4*sent)
		})
	}
}

func TestAFleetUnderSteadyOverloadKeepsAdmittingItsRate(t *testing.T) {
	for _, limit := range []int{50, 300, 2000} {
		inFleet(t, fmt.Sprint(limit, "-S"), func(t *testing.T, _ *fleet, ls []*quota.Limiter) {
			admitted := sendEvenly(15*limit, time.Second/time.Duration(3*limit), ls...)
			wantBetween(t, "admitted in 5 s", admitted, 5*limit*95/100, 5*limit)
		})
	}
}

func TestALargeQuotaCostsFewClaims(t *testing.T) {
	inFleet(t, "100000-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
		want(t, "admitted", send(50_000, "a", ls...), 50_000)
		wantBetween(t, "claims", f.claims, 1, 70)
	})
}

func TestClientsFarBelowALargeQuotaCostNoClaims(t *testing.T) {
	inFleet(t, "1000-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
		for i := range 1000 {
			want(t, "admitted", send(12, strconv.Itoa(i), ls...), 12)
		}
		want(t, "claims", f.claims, 0)
	})
}

func TestARefusedClientCostsNoClaims(t *testing.T) {
	inFleet(t, "5-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
		send(8, "a", ls...)
		before := f.claims
		want(t, "admitted", sendEvenly(500, 100*time.Millisecond, ls...), 0)
		want(t, "claims", f.claims-before, 0)
	})
}

func TestRequestsDoNotQueueForASlowFleet(t *testing.T) {
	inFleet(t, "100-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
		f.latency = 20 * time.Millisecond
		start := time.Now()
		var clients sync.WaitGroup
		for i := range 100 {
			clients.Go(func() { want(t, "admitted", sendAtOnce(10, strconv.Itoa(i), ls[0]), 10) })
		}
		clients.Wait()
		wantBetween(t, "ms taken", int(time.Since(start).Milliseconds()), 20, 40)
	})
}

func TestWithoutTheFleetEachInstanceTakesItsShareAfterOneDeadline(t *testing.T) {
	inFleet(t, "300-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
		f.down, f.latency = true, 50*time.Millisecond
		for _, l := range ls {
			start := time.Now()
			want(t, "admitted", sendAtOnce(400, "a", l), 100)
			want(t, "ms taken", int(time.Since(start).Milliseconds()), 50)
		}
	})
}

func TestLosingTheFleetHandsOutNoFreshQuota(t *testing.T) {
	for name, lose := range map[string]func(*fleet){
		"down":  func(f *fleet) { f.down = true },
		"empty": (*fleet).restartEmpty,
	} {
		inFleet(t, "300-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
			admitted := send(240, "a", ls[0]) + send(30, "a", ls[1:]...)
			lose(f)
			wantBetween(t, name, admitted+send(900, "a", ls[1:]...), 280, 310)
			time.Sleep(allow(ls[1], "a").RetryAfter)
			want(t, name+", after the wait", send(1, "a", ls[1]), 1)
		})
	}
}

func TestWhatWasAdmittedDuringAnOutageCountsAfterIt(t *testing.T) {
	inFleet(t, "90-M", func(t *testing.T, f *fleet, ls []*quota.Limiter) {
		f.down = true
		want(t, "during", send(100, "a", ls[0]), 30)
		f.down = false
		time.Sleep(time.Second)
		want(t, "after", send(300, "a", ls...), 60)
	})
}

func TestARaisedRateEndsAFleetsRefusal(t *testing.T) {
	inFleet(t, "5-H", func(t *testing.T, _ *fleet, ls []*quota.Limiter) {
		send(20, "a", ls...)
		if err := ls[0].SetRate("8-H"); err != nil {
			t.Fatal(err)
		}
		want(t, "admitted", send(20, "a", ls[0]), 3)
	})
}

func TestTheFleetRemembersAnEvictedClient(t *testing.T) {
	l := newLimiter(t, quota.Config{Name: "api", Rate: "5-H", Fleet: &fleet{}, MaxKeys: 1})
	send(3, "a", l)
	send(1, "b", l)
	want(t, "admitted", send(10, "a", l), 2)
}
