package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/chenyahui/gin-cache/persist"
	redis8 "github.com/go-redis/redis/v8"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/internal/redistest"
)

const manyClients = 10_000

var (
	cacheOnly = snowshed.Policy{TTL: ttl}
	fullStack = snowshed.Policy{TTL: ttl, Rate: ampleRate}
)

// each makes a row for each number of goroutines.
func each(name string, run func(s *scene, goroutines int), counts ...int) (rows []row) {
	for _, n := range counts {
		rows = append(rows, row{fmt.Sprintf("%s/%d", name, n), func(s *scene) { run(s, n) }})
	}
	return rows
}

// A sideMaker is [traffic.hitting] or [traffic.passing].
type sideMaker func(name string, h http.Handler, o *origin) side

// ours returns a protected route as a plain handler, and the same on gin.
func (s *scene) ours(t *traffic, makeSide sideMaker, policy snowshed.Policy) []side {
	return s.mounted(t, makeSide, policy, plainHandler, ginRouter)
}

func (s *scene) mounted(t *traffic, makeSide sideMaker, policy snowshed.Policy, mounts ...mount) (sides []side) {
	for _, m := range mounts {
		o := t.origin()
		sides = append(sides, makeSide(m.name, m.protect(o, s.shield(snowshed.Config{}), policy), o))
	}
	return sides
}

func hitRows() (rows []row) {
	for _, size := range []size{tiny, typical, large, huge} {
		counts := []int{2}
		if size == typical {
			counts = []int{1, 2}
		}
		rows = append(rows, each("hit/plain/"+size.name, func(s *scene, n int) { localHit(s, size, false, n) }, counts...)...)
		if size != tiny { // too small to be worth compressing
			rows = append(rows, each("hit/gzip/"+size.name, func(s *scene, n int) { localHit(s, size, true, n) }, counts...)...)
		}
	}
	return append(rows, each("hit/tags+vary", taggedHit, 2)...)
}

func localHit(s *scene, size size, gzip bool, goroutines int) {
	t := newTraffic(size, 1)
	o, peer := t.origin(), ginCache(s.memoryStore())
	if gzip {
		t.header.Set("Accept-Encoding", "gzip, deflate, br, zstd")
		o.gzips, peer = true, s.ginCacheByEncoding()
	}
	s.compare(contest{
		goroutines: goroutines, goal: map[int]float64{1: 1.5, 2: 2}[goroutines], maxAllocs: 1,
		ours: s.ours(t, t.hitting, cacheOnly), peers: []side{t.hitting("gin-cache", onGin(o, peer), o)},
	})
}

// taggedHit shows what ten tags and a Vary add to a hit of ours.
func taggedHit(s *scene, goroutines int) {
	t := newTraffic(typical, 1)
	o := t.origin()
	o.header = http.Header{"Cache-Tag": {"a, b, c, d, e, f, g, h, i, j"}, "Vary": {"Accept-Language"}}
	tagged := s.shield(snowshed.Config{}).Protect("product", cacheOnly)(o)
	s.compare(contest{
		goroutines: goroutines,
		ours:       []side{t.hitting("tags and Vary", tagged, o)}, peers: s.mounted(t, t.hitting, cacheOnly, plainHandler),
	})
}

func stackRows() []row {
	return each("stack", func(s *scene, goroutines int) {
		t := newTraffic(typical, manyClients)
		o := t.origin()
		s.compare(contest{
			goroutines: goroutines, goal: 2, maxAllocs: 2,
			ours:  s.ours(t, t.hitting, fullStack),
			peers: []side{t.hitting("peer stack", peerStack(o, ginCache(s.memoryStore()), newFailsafe()), o)},
		})
	}, 1, 2)
}

func redisRows() []row { return each("redis-hit", redisHit, 1, 64) }

// redisHit has the smallest local tier and no popular pages, so that reads go to Redis.
func redisHit(s *scene, goroutines int) {
	server, t := s.redis(), newTraffic(typical, 1).flatten()
	client := redis8.NewClient(&redis8.Options{Addr: server.Addr, PoolSize: 64})
	s.Cleanup(func() { _ = client.Close() })
	o := t.origin()
	s.compare(contest{
		goroutines: goroutines, goal: map[int]float64{1: 1, 64: 4}[goroutines],
		ours:  []side{s.readingRedis(t, server, plainHandler), s.readingRedis(t, server, ginRouter)},
		peers: []side{t.hitting("gin-cache", onGin(o, ginCache(persist.NewRedisStore(client))), o)},
	})
}

func (s *scene) readingRedis(t *traffic, server *redistest.Server, m mount) side {
	shield, o := s.shield(snowshed.Config{Redis: server.Client(), Prefix: m.name, LocalBytes: 64 << 10}), t.origin()
	s.awaitRedis(shield)
	h := m.protect(o, shield, cacheOnly)
	reading := t.hitting(m.name, h, o)
	hits := reading.check
	reading.check = func() error { return cmp.Or(hits(), t.checkFromRedis(h)) }
	return reading
}

// awaitRedis waits until a Shield has read the log of purges, since it shares nothing before.
func (s *scene) awaitRedis(shield *snowshed.Shield) {
	redistest.Eventually(s, "Redis is in use", func() bool { return shield.PurgeTags(context.Background(), "none") == nil })
}

func (t *traffic) checkFromRedis(h http.Handler) error {
	v, fromRedis := t.visitor(), 0
	for range sampled {
		if v.ask(h, v.next()); strings.HasSuffix(v.w.header.Get("Cache-Status"), "detail=redis") {
			fromRedis++
		}
	}
	if fromRedis < sampled*95/100 {
		return fmt.Errorf("only %d of %d hits came from Redis", fromRedis, sampled)
	}
	return nil
}
