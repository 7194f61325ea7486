package breaker_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshed/snowshed/breaker"
)

// A stream is traffic for some paths, whose calls all end the same way.
type stream struct {
	path     func(i int) string
	every    time.Duration // on average
	takes    time.Duration
	result   breaker.Result
	admitted atomic.Int64
	refused  atomic.Int64
}

func only(path string) func(int) string { return func(int) string { return path } }

// drive runs the streams side by side, with calls that overlap.
func (r rig) drive(duration time.Duration, streams ...*stream) {
	var running sync.WaitGroup
	end := time.Now().Add(duration)
	for seed, s := range streams {
		running.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for i := 0; ; i++ {
				time.Sleep(time.Duration(random.ExpFloat64() * float64(s.every)))
				if time.Now().After(end) {
					return
				}
				running.Go(func() { r.send(s, i) })
			}
		})
	}
	running.Wait()
}

func (r rig) send(s *stream, i int) {
	permit, ok := r.Allow(s.path(i))
	if !ok {
		s.refused.Add(1)
		return
	}
	s.admitted.Add(1)
	time.Sleep(s.takes)
	permit.Done(s.result)
}

func TestBrokenPathNeverKeepsOthersOut(t *testing.T) {
	const ms = time.Millisecond
	for _, brokenEvery := range []time.Duration{20 * ms, 100 * ms, time.Second} {
		for _, othersEvery := range []time.Duration{40 * ms, 200 * ms, 20 * time.Second} {
			for _, failsIn := range []time.Duration{ms, 10 * time.Second} {
				t.Run(fmt.Sprint(brokenEvery, othersEvery, failsIn), func(t *testing.T) {
					scenario(t, breaker.Config{}, func(r rig) {
						broken := &stream{path: only("/broken"), every: brokenEvery, takes: failsIn, result: breaker.Failure}
						others := &stream{path: page, every: othersEvery, takes: 500 * ms, result: breaker.Success}
						r.drive(2*time.Minute, broken, others)
						if n := others.refused.Load(); n > 0 || others.admitted.Load() == 0 {
							r.t.Errorf("%d healthy calls refused, %d admitted", n, others.admitted.Load())
						}
						if status := r.Status(); status.TimesOpened > 1 {
							r.t.Errorf("the breaker flapped: %+v", status)
						}
						if _, recovering := r.ClosedFor(); recovering {
							r.t.Error("a healthy origin is said to be recovering")
						}
					})
				})
			}
		}
	}
}

func TestDeadOriginGetsAlmostNoCalls(t *testing.T) {
	for name, path := range map[string]func(int) string{
		"one path":   only("/"),
		"no path":    only(""),
		"few paths":  func(i int) string { return page(i % 3) },
		"many paths": page,
		"one hot path": func(i int) string {
			if i%50 == 49 {
				return page(i)
			}
			return "/"
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, breaker.Config{}, func(r rig) {
				s := &stream{path: path, every: 50 * time.Millisecond, result: breaker.Failure}
				r.drive(5*time.Minute, s)
				if n := s.admitted.Load(); n < 10 || n > 10+1+10 {
					r.t.Errorf("%d calls, want ten, one for another path and a probe each period", n)
				}
			})
		})
	}
}

func TestOtherPathsProbeTogetherUntilOneFails(t *testing.T) {
	scenario(t, breaker.Config{}, func(r rig) {
		r.calls(10, "/broken", breaker.Failure)
		r.want(breaker.Open)
		r.wantRefused("/broken")
		r.admit("/a")
		r.admit("/b").Done(breaker.Failure)
		r.wantRefused("/c")
	})
}

func TestPathThatFailsAloneIsRefusedAloneUntilItIsMended(t *testing.T) {
	scenario(t, breaker.Config{}, func(r rig) {
		r.calls(10, "/broken", breaker.Failure)
		r.admit("/other").Done(breaker.Success)
		if n := r.calls(100, "/broken", breaker.Failure); n != 1 {
			r.t.Errorf("%d more calls for the broken path, want 1", n)
		}
		r.want(breaker.Closed)
		time.Sleep(openFor)
		r.admit("/broken").Done(breaker.Ignored)
		probe := r.admit("/broken")
		r.wantRefused("/broken")
		probe.Done(breaker.Success)
		if n := r.calls(5, "/broken", breaker.Success); n != 5 {
			r.t.Errorf("%d of 5 calls for the mended path went through", n)
		}
	})
}

func TestBrokenPathIsBlamedForTheFailureRateDespiteStrayFailures(t *testing.T) {
	scenario(t, breaker.Config{}, func(r rig) {
		for i := range 100 {
			r.calls(3, "/broken", breaker.Failure)
			if i%10 == 0 {
				r.calls(1, page(i), breaker.Failure)
			}
			r.admit(page(i)).Done(breaker.Success)
		}
		if status := r.Status(); status.TimesOpened != 1 {
			r.t.Errorf("status is %+v, want one opening", status)
		}
	})
}

func TestFailingPathLeavesTheProbeToOthersWhoAreAsking(t *testing.T) {
	scenario(t, breaker.Config{}, func(r rig) {
		r.trip()
		time.Sleep(openFor - time.Second)
		r.wantRefused("/other")
		time.Sleep(time.Second)
		r.wantRefused(page(0))
		time.Sleep(5 * time.Second) // the others have gone
		r.admit(page(0)).Done(breaker.Success)
		r.want(breaker.Closed)
	})
}

func TestRarePathGetsAProbeWhileBrokenOnesAskAllTheTime(t *testing.T) {
	scenario(t, breaker.Config{}, func(r rig) {
		r.calls(5, "/broken/1", breaker.Failure)
		r.calls(5, "/broken/2", breaker.Failure)
		r.wantRefused("/rare")
		time.Sleep(openFor)
		r.admit("/broken/1").Done(breaker.Failure)
		r.wantRefused("/broken/2")
		time.Sleep(openFor / 2)
		r.admit("/rare").Done(breaker.Success)
		r.calls(100, "/broken/1", breaker.Failure)
		r.calls(100, "/broken/2", breaker.Failure)
		r.want(breaker.Closed)
	})
}

func TestEndlessFailingPathsTakeNoMoreMemory(t *testing.T) {
	r := rig{mustNew(t, breaker.Config{Failures: 1 << 30, MinCalls: 1 << 30}), t}
	paths := make([]string, 2000)
	for i := range paths {
		paths[i] = page(i)
	}
	allocs := testing.AllocsPerRun(1, func() { // runs twice, and counts the second
		for _, path := range paths[:1000] {
			r.calls(1, path, breaker.Failure)
		}
		paths = paths[1000:]
	})
	if allocs > 10 {
		t.Errorf("a thousand more paths took %v allocations", allocs)
	}
}
