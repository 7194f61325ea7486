package fleettest_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/snowshed/snowshed/internal/redistest"
)

// A disaster is a Redis, what befalls it, and what returns when it can serve again.
type disaster struct {
	redis        source
	strike, mend func()
}

const outage = time.Second

func standalone(strike, mend func(*redistest.Server)) func(*testing.T) disaster {
	return func(t *testing.T) disaster {
		server := redistest.Start(t)
		return disaster{server, func() { strike(server); time.Sleep(outage) }, func() { mend(server) }}
	}
}

func limitMemory(limit string) func(*redistest.Server) {
	return func(s *redistest.Server) { s.Do("config", "set", "maxmemory", limit) }
}

var disasters = map[string]func(*testing.T) disaster{
	"killed":          standalone(func(s *redistest.Server) { s.Do("save"); s.Kill() }, (*redistest.Server).Restore),
	"frozen":          standalone((*redistest.Server).Freeze, (*redistest.Server).Thaw),
	"restarted empty": standalone((*redistest.Server).Kill, (*redistest.Server).Restart),
	"out of memory":   standalone(limitMemory("1"), limitMemory("0")),
	"failed over on Sentinel": func(t *testing.T) disaster {
		s := redistest.StartSentinel(t)
		return disaster{s, s.Primary.Kill, s.AwaitFailover}
	},
	"failed over on Cluster": func(t *testing.T) disaster {
		c := redistest.StartCluster(t, true)
		shard := c.Shard("{fleet}")
		return disaster{c, c.Primaries[shard].Kill, func() { c.AwaitFailover(shard) }}
	},
}

// A load is a steady mix of hits, misses and writes, each from a new client
// whose quota is counted in Redis.
type load struct {
	stop              func()
	requests, slowest atomic.Int64
}

func (f *fleet) startLoad() *load {
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*patience)
	var running sync.WaitGroup
	l := &load{stop: func() { cancel(); running.Wait() }}
	f.t.Cleanup(l.stop)
	running.Go(func() {
		f.together(9, func(in *instance, _ int) {
			for tick := time.Tick(15 * time.Millisecond); ctx.Err() == nil; <-tick {
				l.ask(in)
			}
		})
	})
	return l
}

func (l *load) ask(in *instance) {
	n, begin := int(l.requests.Add(1)), time.Now()
	switch {
	case n%10 == 0:
		in.post(product(-n))
	case n%2 == 0:
		in.expect(product(n%16), 0, anywhere)
	default:
		in.expect(product(n+16), 0, anywhere)
	}
	for took, was := int64(time.Since(begin)), l.slowest.Load(); took > was && !l.slowest.CompareAndSwap(was, took); {
		was = l.slowest.Load()
	}
}

// sharesAgain reports whether each instance can read from Redis what another has just filled.
func (f *fleet) sharesAgain(pages *int) bool {
	for i := range 4 * len(f.instances) { // enough pages to reach every shard
		*pages++
		f.instances[i%len(f.instances)].get(article(*pages))
		if !f.instances[(i+1)%len(f.instances)].get(article(*pages)).came(fromRedis) {
			return false
		}
	}
	return true
}

func TestNoRequestFailsWhateverBefallsRedis(t *testing.T) {
	t.Parallel()
	for name, prepare := range disasters {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, d, pages := newFleet(t), prepare(t), 0
			f.config.RedisTimeout = 0
			f.products.Rate, f.products.RateKey = "100-S", func(*http.Request) string { return rand.Text() }
			f.joinThree(d.redis)
			l := f.startLoad()
			redistest.Eventually(t, "the load is under way", func() bool { return l.requests.Load() > 100 })
			d.strike()
			d.mend()
			back := time.Now()
			redistest.Eventually(t, "Redis is in use again", func() bool { return f.sharesAgain(&pages) })
			recovery := time.Since(back)
			l.stop()

			slowest := time.Duration(l.slowest.Load())
			t.Logf("the slowest of %d requests took %v, and Redis was in use %v after its return", l.requests.Load(), slowest, recovery)
			// A wait on the client's own timeouts would be longer.
			if slowest > 4*time.Second {
				t.Errorf("a request took %v", slowest)
			}
		})
	}
}
