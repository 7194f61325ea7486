package main

import (
	"net/http"
	"slices"

	"github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/breaker"
)

// slowRows time the requests that are not hits.
func slowRows() []row {
	return slices.Concat(
		each("miss/200B", func(s *scene, n int) { miss(s, tiny, n) }, 2),
		each("miss/1.5KiB", func(s *scene, n int) { miss(s, typical, n) }, 1, 2),
		each("bypass/post", func(s *scene, n int) { bypass(s, http.MethodPost, n) }, 2),
		each("bypass/identified", func(s *scene, n int) { bypass(s, http.MethodGet, n) }, 2),
		each("refusal/rate", overRate, 2),
		each("refusal/breaker", breakerOpen, 2),
	)
}

func miss(s *scene, size size, goroutines int) {
	t := newTraffic(size, 1)
	t.unique = true
	o := t.origin()
	s.compare(contest{
		goroutines: goroutines, goal: 1,
		ours: s.ours(t, t.passing, cacheOnly), peers: []side{t.passing("gin-cache", onGin(o, ginCache(s.memoryStore())), o)},
	})
}

// bypass sets whole stacks side by side, since a bypass is what the guards are for.
func bypass(s *scene, method string, goroutines int) {
	t := newTraffic(typical, manyClients)
	t.method = method
	t.header.Set("Authorization", "Bearer 0123456789abcdef")
	o := t.origin()
	s.compare(contest{
		goroutines: goroutines, goal: 1,
		ours:  s.ours(t, t.passing, fullStack),
		peers: []side{t.passing("peer stack", peerStack(o, s.ginCacheAnonymous(), newFailsafe()), o)},
	})
}

func overRate(s *scene, goroutines int) {
	t := newTraffic(tiny, manyClients)
	refusing := func(name string, h http.Handler) side {
		return t.answering(name, h, http.StatusTooManyRequests, "X-RateLimit-Limit")
	}
	s.compare(contest{
		goroutines: goroutines, goal: 1,
		ours: []side{refusing("snowshed", t.useUp(s.rateLimit("1-H", nil)))},
		peers: []side{
			refusing("httprate", httprateOver(noContent, 0)),
			refusing("ulule", s.ulule(memory.NewStore(), "0-H")),
		},
	})
}

// useUp sends one request from each client.
func (t *traffic) useUp(h http.Handler) http.Handler {
	v := t.visitor()
	for client := range t.clients {
		v.ask(h, step{client: int32(client)})
	}
	return h
}

func breakerOpen(s *scene, goroutines int) {
	t := newTraffic(typical, manyClients)
	shield, policy, theirs := s.shield(snowshed.Config{}), fullStack, newFailsafe()
	policy.Dependency = "database"
	s.must(shield.Guard(policy.Dependency, 0).Breaker.Hold(breaker.Open))
	theirs.Open()
	refusing := func(name string, h http.Handler) side {
		return t.answering(name, h, http.StatusServiceUnavailable, "Retry-After")
	}
	s.compare(contest{
		goroutines: goroutines, goal: 1,
		ours: []side{
			refusing(plainHandler.name, plainHandler.protect(t.origin(), shield, policy)),
			refusing(ginRouter.name, ginRouter.protect(t.origin(), shield, policy)),
		},
		peers: []side{refusing("peer stack", peerStack(t.origin(), ginCache(s.memoryStore()), theirs))},
	})
}
