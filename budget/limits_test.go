package budget_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/budget"
)

func setLimits(t *testing.T, b *budget.Budget, l budget.Limits) {
	t.Helper()
	if err := b.SetLimits(l); err != nil {
		t.Fatal(err)
	}
	synctest.Wait()
}

func TestNewCapTakesEffectWhileCallsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(t, budget.Config{MaxInFlight: 1, Fixed: true})
		for range 6 {
			go func() { _ = call(b, budget.Request{}, 100*ms) }()
		}
		expect := func(when string, inFlight, queued int) {
			t.Helper()
			if s := b.Status(); s.InFlight != inFlight || s.Queued != queued {
				t.Errorf("%s: %+v, want %d in flight and %d queued", when, s, inFlight, queued)
			}
		}
		synctest.Wait()
		setLimits(t, b, budget.Limits{MaxInFlight: 4})
		expect("raised", 4, 2)
		setLimits(t, b, budget.Limits{MaxInFlight: 1})
		expect("lowered", 4, 2)
		time.Sleep(150 * ms)
		expect("after those calls", 1, 1)
		time.Sleep(time.Second)
	})
}

func TestLiftingTheRateReleasesTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(t, budget.Config{MaxRate: 1})
		for range 5 {
			go func() { _ = call(b, budget.Request{}, 0) }()
		}
		synctest.Wait()
		paced := b.Status().Admitted
		setLimits(t, b, budget.Limits{})
		if all := b.Status().Admitted; paced != 1 || all != 5 {
			t.Errorf("%d admitted under the cap and %d without, want 1 and 5", paced, all)
		}
	})
}

func TestBadLimitsChangeNothing(t *testing.T) {
	b := newBudget(t, budget.Config{MaxInFlight: 3, Fixed: true})
	if err := b.SetLimits(budget.Limits{}); err == nil || b.Status().Limit != 3 {
		t.Errorf("got %v, %+v", err, b.Status())
	}
}

func TestBudgetsFor1024ShardsAreCheap(t *testing.T) {
	var before, after runtime.MemStats
	goroutines := runtime.NumGoroutine()
	runtime.ReadMemStats(&before)
	for range 1024 {
		_ = call(newBudget(t, budget.Config{}), budget.Request{Route: "a"}, 0)
	}
	runtime.ReadMemStats(&after)
	bytes := after.TotalAlloc - before.TotalAlloc
	if t.Logf("%d bytes each", bytes/1024); bytes > 2<<20 || runtime.NumGoroutine() > goroutines {
		t.Errorf("%d bytes and %d goroutines, want under 2 MiB and none", bytes, runtime.NumGoroutine()-goroutines)
	}
}
