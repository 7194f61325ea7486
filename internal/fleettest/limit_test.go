package fleettest_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshed/snowshed/internal/redistest"
)

// admitted has one client send that many requests from each of twelve goroutines.
func (f *fleet) admitted(each int) int {
	var n atomic.Int64
	f.together(12, func(in *instance, _ int) {
		for range each {
			switch got := in.get(product(1)); got.status {
			case http.StatusOK:
				n.Add(1)
			case http.StatusTooManyRequests:
			default:
				f.t.Errorf("got %v", got)
			}
		}
	})
	return int(n.Load())
}

func TestAQuotaOf300HoldsOverThreeInstances(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.products.Rate = "300-H"
	f.joinThree(redistest.Start(t))
	n := f.admitted(100)
	t.Logf("%d of 1,200 requests were admitted", n)
	if n < 285 || n > 300 {
		t.Error("want 285 to 300")
	}
}

func TestLocalLimitsApplyWhenRedisStopsUnderLoad(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	f.products.Rate = "300-H"
	f.joinThree(server)
	before, after := f.admitted(5), make(chan int)
	go func() { after <- f.admitted(5) }()
	server.Kill()
	if n := before + <-after + f.admitted(100); n < 285 || n > 300 {
		t.Errorf("%d requests were admitted: want 285 to 300", n)
	}
}

func TestTheOriginsRateIsFleetWide(t *testing.T) {
	t.Parallel()
	const perSecond, load = 30, 2 * time.Second
	for name, fault := range map[string]func(*redistest.Server){"with Redis": func(*redistest.Server) {}, "without": (*redistest.Server).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, server, pages := newFleet(t), redistest.Start(t), new(atomic.Int64)
			f.config.Budget.MaxRate, f.config.Budget.MaxWait = perSecond, 200*time.Millisecond
			f.joinThree(server)
			fault(server)
			begin := time.Now()
			f.together(12, func(in *instance, _ int) {
				for ; time.Since(begin) < load; time.Sleep(5 * time.Millisecond) {
					in.get(product(int(pages.Add(1))))
				}
			})
			calls, most := f.callsFor(""), perSecond*int(time.Since(begin)/time.Second+1)
			t.Logf("%d calls in %v at %d a second", calls, time.Since(begin), perSecond)
			if calls > most || calls < perSecond/3 {
				t.Errorf("want %d to %d calls", perSecond/3, most)
			}
		})
	}
}
