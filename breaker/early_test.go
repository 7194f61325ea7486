package breaker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/breaker"
)

// callFor asks each millisecond for a while, ends every admitted call with result, and counts them.
func callFor(b *breaker.Breaker, d time.Duration, result breaker.Result) (admitted int) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Millisecond) {
		if permit, ok := b.Allow(""); ok {
			admitted++
			permit.Done(result)
		}
	}
	return admitted
}

func openedBy(t *testing.T, result breaker.Result) *breaker.Breaker {
	t.Helper()
	b, err := breaker.New(breaker.Config{})
	if err != nil {
		t.Fatal(err)
	}
	if callFor(b, 10*time.Millisecond, result); b.State() != breaker.Open {
		t.Fatalf("%v after ten failures", b.State())
	}
	return b
}

func TestOverloadThatHasPassedCostsNoOpenPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		overloaded, failed := openedBy(t, breaker.Overload), openedBy(t, breaker.Failure)
		callFor(overloaded, 100*time.Millisecond, breaker.Success)
		callFor(failed, 100*time.Millisecond, breaker.Success)
		if overloaded.State() != breaker.Closed || failed.State() != breaker.Open {
			t.Errorf("%v after overload and %v after failures, want closed and open", overloaded.State(), failed.State())
		}
	})
}

func TestDeadOriginGetsSixEarlyProbesAndNoLongerOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openedBy(t, breaker.Overload)
		early := callFor(b, 29*time.Second, breaker.Overload)
		if later := callFor(b, 20*time.Second, breaker.Overload); early != 6 || later != 1 {
			t.Errorf("%d early probes and %d later, want 6 and 1", early, later)
		}
	})
}

func TestEarlyProbeGoesAloneAndIsReplacedIfItLearnsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := openedBy(t, breaker.Overload)
		time.Sleep(time.Second)
		probe, _ := b.Allow("")
		beside := callFor(b, time.Second, breaker.Success)
		probe.Done(breaker.Ignored)
		if callFor(b, time.Millisecond, breaker.Success); !probe.Probe() || beside != 0 || b.State() != breaker.Closed {
			t.Errorf("probe: %v, with %d calls beside it, and then %v", probe.Probe(), beside, b.State())
		}
	})
}
