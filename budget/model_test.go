package budget_test

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/budget"
)

// database is fastest with 20 to 40 calls at once, thrashes beyond, and refuses past 151.
type database struct {
	latency     time.Duration // zero: 20 ms
	scale       float64       // multiplies its capacity; zero: 1
	tail        float64       // standard deviation of the logarithm of latency
	noise       time.Duration // mean scheduling delay around a call
	connections int           // refuses past this many; zero: 151 times scale
	broken      float64       // share of calls that fail whatever the load
}

func (d database) size() float64 { return cmp.Or(d.scale, 1) }

func (d database) answerTime(calls int) float64 {
	n := float64(calls) / d.size()
	return float64(cmp.Or(d.latency, 20*time.Millisecond)) * max(1, n/20) * (1 + max(0, n-40)/100)
}

// peak is the most calls a second that it can answer.
func (d database) peak() float64 {
	calls := min(20*d.size(), float64(cmp.Or(d.connections, math.MaxInt)))
	return calls / (d.answerTime(1) * math.Exp(d.tail*d.tail/2)) * float64(time.Second)
}

// scenario sends misses on schedule through instances that each have a budget of their own.
type scenario struct {
	database
	later      *database     // replaces the database halfway through
	instances  int           // zero: 3
	knownFleet bool          // the instances know their number
	stagger    time.Duration // between one instance's first request and the next one's
	preload    bool          // keys are first loaded 12 at a time, with the database answering at once
	rate       float64       // requests a second; zero: three times the peak
	quickShare float64       // share of requests for a route that takes 3 ms and no database
	zipf       bool          // requests are for 100,000 keys, which are cached and coalesced
	length     time.Duration // zero: 10 s
}

type outcome struct {
	sent, good int // good: answered within 500 ms
	answered   int // by the database, before the run's end
	refused    int // by the database
	mostCalls  int
	longestRun int // of failures, on one instance
}

type fleetOf int

func (f fleetOf) Size() int                     { return int(f) }
func (fleetOf) Admit(context.Context, int) bool { return true }

type instance struct {
	budget   *budget.Budget
	fills    map[uint64]*fill
	failures int
}

type fill struct {
	waiters atomic.Int32
	since   []time.Time
}

type simulation struct {
	scenario
	outcome
	mu     sync.Mutex
	random *rand.Rand
	calls  int
	cached map[uint64]bool
	end    time.Time
}

func (sc scenario) run(t *testing.T, seed uint64) outcome {
	t.Helper()
	s := &simulation{scenario: sc, random: rand.New(rand.NewPCG(seed, 1)), cached: map[uint64]bool{}}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Duration(s.random.Int64N(int64(time.Minute)))) // probes follow the wall clock
		fleet := make([]*instance, cmp.Or(sc.instances, 3))
		for i := range fleet {
			var cfg budget.Config
			if sc.knownFleet {
				cfg.Fleet = fleetOf(len(fleet))
			}
			fleet[i] = &instance{budget: newBudget(t, cfg), fills: map[uint64]*fill{}}
			if sc.preload {
				preload(t, fleet[i].budget)
			}
		}
		s.send(fleet, rand.New(rand.NewPCG(seed, 2)))
	})
	return s.outcome
}

func preload(t *testing.T, b *budget.Budget) {
	t.Helper()
	var wg sync.WaitGroup
	for range 12 {
		wg.Go(func() {
			for range 50 {
				if err := call(b, budget.Request{Route: "database"}, 50*time.Microsecond); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

func (s *simulation) send(fleet []*instance, random *rand.Rand) {
	var wg sync.WaitGroup
	defer wg.Wait()
	keys := rand.NewZipf(random, 1.1, 1, 99_999)
	begin, length := time.Now(), cmp.Or(s.length, 10*time.Second)
	gap := float64(time.Second) / cmp.Or(s.rate, 3*s.peak())
	s.end = begin.Add(length)
	for key := uint64(0); time.Now().Before(s.end); key++ {
		time.Sleep(time.Duration(gap * random.ExpFloat64()))
		i := random.IntN(len(fleet))
		switch {
		case time.Since(begin) < time.Duration(i)*s.stagger:
		case random.Float64() < s.quickShare:
			wg.Go(func() { _ = call(fleet[i].budget, budget.Request{Route: "quick"}, 3*time.Millisecond) })
		case s.zipf:
			s.request(&wg, fleet[i], keys.Uint64())
		default:
			s.request(&wg, fleet[i], key)
		}
	}
}

func (s *simulation) request(wg *sync.WaitGroup, in *instance, key uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent++
	if s.cached[key] {
		s.good++
		return
	}
	f := in.fills[key]
	if f == nil {
		f = new(fill)
		in.fills[key] = f
		wg.Go(func() { s.settle(in, key, s.lead(in, f)) })
	}
	f.since = append(f.since, time.Now())
	f.waiters.Add(1)
}

func (s *simulation) lead(in *instance, f *fill) bool {
	permit, err := in.budget.Acquire(context.Background(), budget.Request{
		Route:   "database",
		Waiters: func() int { return int(f.waiters.Load()) },
	})
	if err != nil {
		return false
	}
	ok := s.query(in)
	if !ok {
		permit.Release(budget.Failure)
	}
	permit.Release(budget.Success)
	return ok
}

func (s *simulation) settle(in *instance, key uint64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, since := range in.fills[key].since {
		if ok && time.Since(since) <= 500*time.Millisecond {
			s.good++
		}
	}
	delete(in.fills, key)
	if ok && s.zipf {
		s.cached[key] = true
	}
}

func (s *simulation) query(in *instance) bool {
	wait, noise, ok := s.connect()
	time.Sleep(wait)
	s.disconnect(in, ok)
	time.Sleep(noise)
	return ok
}

func (s *simulation) connect() (wait, noise time.Duration, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.database
	if s.later != nil && time.Until(s.end) < cmp.Or(s.length, 10*time.Second)/2 {
		db = *s.later
	}
	noise = time.Duration(float64(db.noise+20*time.Microsecond) * s.random.ExpFloat64())
	if s.calls >= cmp.Or(db.connections, int(151*db.size())) {
		s.refused++
		return 500 * time.Microsecond, noise, false
	}
	if s.random.Float64() < db.broken {
		return 500 * time.Microsecond, noise, false
	}
	s.calls++
	s.mostCalls = max(s.mostCalls, s.calls)
	return time.Duration(db.answerTime(s.calls) * math.Exp(db.tail*s.random.NormFloat64())), noise, true
}

func (s *simulation) disconnect(in *instance, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !ok {
		in.failures++
		s.longestRun = max(s.longestRun, in.failures)
		return
	}
	in.failures = 0
	s.calls--
	if time.Now().Before(s.end) {
		s.answered++
	}
}
