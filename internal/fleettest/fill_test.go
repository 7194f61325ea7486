package fleettest_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/redistest"
)

// stampede sends n requests for a cold page, whose fill ends only after all have set out.
func (f *fleet) stampede(path string, n int) {
	fill, started := f.holdNext(f.t, path), new(atomic.Int64)
	f.together(n, func(in *instance, _ int) {
		if started.Add(1) == int64(n) {
			time.AfterFunc(50*time.Millisecond, fill.release)
		}
		in.expect(path, 0, anywhere)
	})
}

func TestThreeThousandRequestsOverThreeInstancesMakeOneCall(t *testing.T) {
	f := newFleet(t)
	f.joinThree(redistest.Start(t))
	f.stampede(product(1), 3000)
	f.expectCalls("", 1)
	// The races between a promotion and a lease need many tries to show.
	for id := 2; id <= 40; id++ {
		f.stampede(product(id), 150)
	}
	f.expectCalls("", 40)
}

func TestAHundredCoalescedRequestsMakeOneWrite(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	f.joinThree(server)
	writes := countEntryWrites(t, server)
	f.stampede(product(1), 100)
	for _, in := range f.instances {
		_ = in.Close() // which sends what is queued
	}
	awaitEntries(t, 1, server)
	if n := writes(); n != 1 {
		t.Errorf("the entry was written %d times", n)
	}
}

func TestWithoutRedisEachInstanceFillsOnce(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	f.joinThree(server)
	server.Kill()
	f.stampede(product(1), 300)
	f.expectCalls("", 3)
}

func TestAWaiterTakesOverFromAnInstanceThatVanishes(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	link := redistest.NewProxy(t, server)
	a, b := f.join(link), f.join(server)
	fill := f.holdNext(t, product(1))
	hung := a.getLater(product(1))
	await(t, "the fill begins", fill.reached)
	link.Cut()
	b.expect(product(1), 0, fromHandler)
	fill.release()
	await(t, "the first request ends", hung)
}

func TestFetchLoadsOncePerFleetAndHearsPurges(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	a, _, _ := f.joinThree(redistest.Start(t))
	var sources []*cache.Source[int]
	for _, in := range f.instances {
		source, err := cache.NewSource(in.Cache(), cache.SourceConfig[int]{Name: "stock", TTL: time.Hour,
			Load: func(ctx context.Context, key string) (int, error) {
				cache.AddTags(ctx, "warehouse")
				return f.read(key), nil
			}})
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, source)
	}
	purges := []func() error{
		func() error { return nil },
		func() error { return sources[1].Purge(t.Context(), "shovel") },
		func() error { return a.PurgeTags(t.Context(), "warehouse") },
	}
	for version, purge := range purges {
		if err := purge(); err != nil {
			t.Fatal(err)
		}
		f.settle()
		f.together(90, func(in *instance, _ int) {
			if got, err := cache.Fetch(t.Context(), sources[in.number], "shovel"); got != version || err != nil {
				t.Errorf("instance %d: got %d and %v, want %d", in.number, got, err, version)
			}
		})
		f.expectCalls("shovel", version+1)
		f.write("shovel")
	}
}

func TestANewInstanceWarmsUpFromTheFleetsHotPages(t *testing.T) {
	t.Parallel()
	f, server, hot := newFleet(t), redistest.Start(t), products(3)
	old := f.join(server)
	for i := range 1500 {
		old.get(hot[i%len(hot)])
	}
	old.purge(tag(hot[0]))
	_ = old.Close()
	f.instances = nil

	in := f.join(server)
	job, err := in.Warm(t.Context(), snowshed.Warmup{})
	if err != nil {
		t.Fatal(err)
	}
	if report, err := job.Wait(t.Context()); err != nil || report.Filled != 1 || report.Fresh != 2 || report.Failed != 0 {
		t.Errorf("got %+v and %v, want one page from the origin and two from Redis", report, err)
	}
	for _, path := range hot {
		in.expect(path, 0, fromLocal)
	}
	f.expectCalls("", len(hot)+1)
}

func TestAnUnstorableAnswerIsNotSharedWithOtherInstances(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	f.afterRead = func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Set-Cookie", r.Header.Get("X-Visitor")) }
	f.joinThree(server)
	f.together(12, func(in *instance, i int) {
		cookie := "id=" + product(i)
		if got := in.get(product(1), "X-Visitor", cookie); got.header.Get("Set-Cookie") != cookie {
			t.Errorf("%s got %v with %q", cookie, got, got.header.Get("Set-Cookie"))
		}
	})
	if stored := keys(server, entryKey); len(stored) > 0 {
		t.Errorf("Redis holds %v", stored)
	}
}
