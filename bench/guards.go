package main

import (
	"errors"
	"net/http"
	"slices"

	"github.com/ulule/limiter/v3/drivers/store/memory"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/middleware"
	"github.com/snowshed/snowshed/quota"
	"github.com/snowshed/snowshed/redisstore"
)

func (s *scene) rateLimit(rate string, fleet quota.Fleet) http.Handler {
	l, err := quota.New(quota.Config{Name: "product", Rate: rate, Fleet: fleet})
	s.must(err)
	limit, err := middleware.RateLimit(middleware.RateLimitConfig{Limiter: l, Stats: new(middleware.Stats)})
	s.must(err)
	return limit(noContent)
}

func (t *traffic) admitting(name string, h http.Handler) side {
	return t.answering(name, h, http.StatusNoContent, "X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset")
}

func limitRows() []row {
	return slices.Concat(each("limit/local", localLimit, 1, 2), each("limit/fleet", fleetLimit, 64))
}

func localLimit(s *scene, goroutines int) {
	t := newTraffic(tiny, manyClients)
	s.compare(contest{
		goroutines: goroutines, goal: 3,
		ours: []side{t.admitting("snowshed", s.rateLimit(ampleRate, nil))},
		peers: []side{
			t.admitting("httprate", httprateOver(noContent, ample)),
			t.admitting("ulule", s.ulule(memory.NewStore(), ampleRate)),
		},
	})
}

// fleetRate is large, and yet small enough that every client takes leases from Redis.
const fleetRate = "100000-S"

// fleetLimit has a thousand busy clients, such as the holders of API keys.
func fleetLimit(s *scene, goroutines int) {
	server, t := s.redis(), newTraffic(tiny, 1000)
	theirs, err := ululeredis.NewStore(server.Client())
	s.must(err)
	s.compare(contest{
		goroutines: goroutines, goal: 10,
		ours:  []side{s.sharingQuota(t, server)},
		peers: []side{t.admitting("ulule on Redis", s.ulule(theirs, fleetRate))},
	})
}

func (s *scene) sharingQuota(t *traffic, server *redistest.Server) side {
	store, err := redisstore.New(redisstore.Config{Client: server.Client(), Prefix: "bench", Logger: noLog})
	s.must(err)
	s.Cleanup(func() { _ = store.Close() })
	redistest.Eventually(s, "Redis is in use", func() bool { return store.Status().Up })
	h := s.rateLimit(fleetRate, store)
	sharing, v := t.admitting("snowshed", h), t.visitor()
	headers := sharing.check
	sharing.check = func() error {
		for range 2000 {
			v.ask(h, step{})
		}
		if keys, _ := server.Do("KEYS", "bench|quota:*").Slice(); len(keys) == 0 {
			return errors.New("the quota was not counted in Redis")
		}
		return headers()
	}
	return sharing
}

func breakerRows() []row {
	return slices.Concat(each("breaker/middleware", breakerMiddleware, 1, 2), each("breaker/permit", breakerPermit, 1, 2))
}

func (s *scene) breaker() *breaker.Breaker {
	b, err := breaker.New(breaker.Config{})
	s.must(err)
	return b
}

func breakerMiddleware(s *scene, goroutines int) {
	t := newTraffic(tiny, 1)
	s.compare(contest{
		goroutines: goroutines, goal: 4,
		ours:  []side{t.answering("snowshed", middleware.Breaker(s.breaker())(noContent), http.StatusNoContent)},
		peers: []side{t.answering("gobreaker", gobreakerOver(noContent), http.StatusNoContent)},
	})
}

func breakerPermit(s *scene, goroutines int) {
	ours, theirs := s.breaker(), newFailsafe()
	s.compare(contest{
		goroutines: goroutines, goal: 1.5,
		ours: []side{calling("snowshed", func() bool {
			permit, ok := ours.Allow("/products/1")
			permit.Done(breaker.Success)
			return ok
		})},
		peers: []side{calling("failsafe-go", func() bool {
			ok := theirs.TryAcquirePermit()
			theirs.RecordSuccess()
			return ok
		})},
	})
}
