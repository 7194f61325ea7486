package quota_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/quota"
)

func TestBadConfigurationNamesTheField(t *testing.T) {
	for mention, config := range map[string]quota.Config{
		`Rate: rate "0-S"`: {Rate: "0-S"},
		"MaxKeys is -1":    {MaxKeys: -1},
		"Name":             {Fleet: &fleet{}},
	} {
		if _, err := quota.New(config); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got error %v, want one with %q", err, mention)
		}
	}
}

func TestConcurrentRequestsGetExactlyTheLimit(t *testing.T) {
	l := newLimiter(t, quota.Config{Rate: "300-H"})
	want(t, "admitted", sendAtOnce(1000, "a", l), 300)
	want(t, "admitted for another key", send(1, "b", l), 1)
}

func TestAWindowsEdgeAllowsNoSecondBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, quota.Config{Rate: "100-S"})
		send(1, "a", l)
		time.Sleep(950 * time.Millisecond)
		want(t, "before the edge", send(200, "a", l), 99)
		time.Sleep(100 * time.Millisecond)
		want(t, "after the edge", send(200, "a", l), 1)
	})
}

func TestASpentQuotaStaysSpentForTheWholePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, quota.Config{Rate: "300-M"})
		want(t, "at first", send(400, "a", l), 300)
		time.Sleep(time.Minute - 1)
		want(t, "just within the period", send(400, "a", l), 0)
		time.Sleep(time.Nanosecond)
		want(t, "after the period", send(400, "a", l), 300)
	})
}

func TestRefusedRequestsDoNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, quota.Config{Rate: "5-10S"})
		want(t, "admitted of 1,000", sendEvenly(1000, time.Second, l), 500)
	})
}

func sendEvenly(n int, gap time.Duration, limiters ...*quota.Limiter) (admitted int) {
	for i := range n {
		admitted += send(1, "a", limiters[i%len(limiters)])
		time.Sleep(gap)
	}
	return admitted
}

func TestAnEvenClientJustUnderTheRateIsNeverRefused(t *testing.T) {
	for limit, sent := range map[int]int{1: 1, 100: 100, 129: 127, 300: 297, 10_000: 9900} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, quota.Config{Rate: fmt.Sprint(limit, "-M")})
			want(t, l.Rate(), sendEvenly(4*sent, time.Minute/time.Duration(sent), l), 4*sent)
		})
	}
}

func TestADecisionSaysWhatIsLeftAndUntilWhen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, quota.Config{Rate: "2-M"})
		reset := time.Now().Add(time.Minute).Unix()
		for _, want := range []quota.Decision{
			{Allowed: true, Limit: 2, Remaining: 1, Reset: reset},
			{Allowed: true, Limit: 2, Reset: reset},
			{Limit: 2, Reset: reset, RetryAfter: 40 * time.Second},
		} {
			if got := allow(l, "a"); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
			time.Sleep(10 * time.Second)
		}
	})
}

func TestRandomTrafficNeverExceedsTheLimitAndWaitsAreReal(t *testing.T) {
	for _, limit := range []int{1, 7, 128, 129, 1000} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, quota.Config{Rate: fmt.Sprint(limit, "-S")})
			checkRandomTraffic(t, limit, l)
		})
	}
}

// checkRandomTraffic sends bursts and pauses at about twice a limit per second.
func checkRandomTraffic(t *testing.T, limit int, limiters ...*quota.Limiter) {
	random := rand.New(rand.NewPCG(1, uint64(limit)))
	var admitted []time.Time
	for range 20*limit + 200 {
		if random.IntN(4) == 0 {
			time.Sleep(time.Duration(random.Int64N(int64(4 * time.Second / time.Duration(limit)))))
		}
		l := limiters[random.IntN(len(limiters))]
		d := allow(l, "a")
		if !d.Allowed && random.IntN(8) == 0 {
			d = retry(t, l, d.RetryAfter)
		}
		if d.Allowed {
			admitted = append(admitted, time.Now())
		}
	}
	wantBetween(t, "admitted", len(admitted), 5*limit, 20*limit+199)
	for i, at := range admitted[limit:] {
		if span := at.Sub(admitted[i]); span < time.Second {
			t.Fatalf("limit %d: one more than that within %v", limit, span)
		}
	}
}

func retry(t *testing.T, l *quota.Limiter, wait time.Duration) quota.Decision {
	time.Sleep(wait - 1)
	if allow(l, "a").Allowed {
		t.Fatalf("%s: admitted before a wait of %v was over", l.Rate(), wait)
	}
	time.Sleep(time.Nanosecond)
	d := allow(l, "a")
	if !d.Allowed {
		t.Fatalf("%s: refused after a wait of %v", l.Rate(), wait)
	}
	return d
}

func TestTheRateChangesLiveAndKeepsTheCounts(t *testing.T) {
	l := newLimiter(t, quota.Config{})
	if d := allow(l, "a"); d != (quota.Decision{Allowed: true}) {
		t.Errorf("without a rate: got %+v", d)
	}
	for _, step := range []struct {
		rate     string
		admitted int
	}{{"10-H", 10}, {"15-H", 5}, {"5-H", 0}, {"200-D", 185}, {"", 500}} {
		if err := l.SetRate(step.rate); err != nil {
			t.Fatal(err)
		}
		if err := l.SetRate("many"); err == nil || l.Rate() != step.rate {
			t.Errorf("after a bad rate: error %v, rate %q", err, l.Rate())
		}
		want(t, step.rate, send(500, "a", l), step.admitted)
	}
}

func TestTheWaitIsRealAfterTheRateIsLowered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, quota.Config{Rate: "10-M"})
		sendEvenly(10, time.Second, l)
		if err := l.SetRate("2-M"); err != nil {
			t.Fatal(err)
		}
		retry(t, l, allow(l, "a").RetryAfter)
	})
}

func flood(l *quota.Limiter, from, to int) (admitted int) {
	for i := from; i < to; i++ {
		admitted += send(1, strconv.Itoa(i), l)
	}
	return admitted
}

func TestAMillionOneOffClientsLevelOff(t *testing.T) {
	before := liveHeap()
	l := newLimiter(t, quota.Config{Rate: "10-H"})
	flood(l, 0, 100_000)
	full := liveHeap() - before
	flood(l, 100_000, 1_000_000)
	wantBetween(t, "bytes held", liveHeap()-before, 0, min(full*3/2, 12<<20))
	runtime.KeepAlive(l)
}

func TestAFloodOfKeysNeitherResetsAClientNorLocksOthersOut(t *testing.T) {
	for _, limit := range []int{1, 5} {
		l := newLimiter(t, quota.Config{Rate: fmt.Sprint(limit, "-H"), MaxKeys: 1000})
		send(limit, "spent", l)
		want(t, "one-off clients admitted", flood(l, 0, 20_000), 20_000)
		want(t, "a newcomer admitted", send(10, "late", l), limit)
		flood(l, 20_000, 40_000)
		want(t, "limited clients admitted", send(1, "spent", l)+send(1, "late", l), 0)
	}
}

func TestLongKeysAreToldApartButNotKept(t *testing.T) {
	before := liveHeap()
	l := newLimiter(t, quota.Config{Rate: "1-H"})
	for i := range 200 {
		want(t, "admitted", send(2, strings.Repeat("k", 1<<16)+strconv.Itoa(i), l), 1)
	}
	wantBetween(t, "bytes held", max(liveHeap()-before, 0), 0, 1<<20)
	runtime.KeepAlive(l)
}

func TestAnUnusedLimiterIsTiny(t *testing.T) {
	before := liveHeap()
	limiters := make([]*quota.Limiter, 1000)
	for i := range limiters {
		limiters[i] = newLimiter(t, quota.Config{Rate: "100-S"})
	}
	wantBetween(t, "bytes each", (liveHeap()-before)/len(limiters), 0, 2048)
	runtime.KeepAlive(limiters)
}

func BenchmarkAllow(b *testing.B) {
	l := newLimiter(b, quota.Config{Rate: "1000000-S"})
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	for i := 0; b.Loop(); i++ {
		allow(l, keys[i%len(keys)])
	}
}
