package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/snowshed/snowshed"
	"github.com/snowshed/snowshed/cache"
)

type product struct {
	ID    string
	Name  string
	Cents int
}

// offers has a slice, so each caller needs a copy of its own.
type offers struct {
	product
	Prices []int
}

func dataRows() []row {
	return slices.Concat(
		each("fetch/flat", func(s *scene, n int) {
			fetch(s, n, func(id string) product { return product{id, "Snow shovel", 2499} }, func(p product) string { return p.ID })
		}, 2),
		each("fetch/slice", func(s *scene, n int) {
			fetch(s, n, func(id string) offers { return offers{product{id, "Snow shovel", 2499}, []int{1999, 2299}} }, func(o offers) string { return o.ID })
		}, 2),
		each("purge", purge, 1),
	)
}

// source returns plain data that is all tagged "catalogue", and the count of its loads.
func source[T any](s *scene, shield *snowshed.Shield, value func(id string) T) (*cache.Source[T], *atomic.Int64) {
	loads := new(atomic.Int64)
	src, err := cache.NewSource(shield.Cache(), cache.SourceConfig[T]{Name: "product", TTL: ttl, Load: func(ctx context.Context, id string) (T, error) {
		loads.Add(1)
		cache.AddTags(ctx, "catalogue")
		return value(id), nil
	}})
	s.must(err)
	return src, loads
}

// fetch sets a hit against gin-cache's memory store, which hands every caller the same value.
func fetch[T any](s *scene, goroutines int, value func(id string) T, idOf func(T) string) {
	t, ctx, theirs := newTraffic(tiny, 1), context.Background(), s.memoryStore()
	ours, loads := source(s, s.shield(snowshed.Config{}), value)
	for _, p := range t.pages {
		_, err := cache.Fetch(ctx, ours, p.path)
		s.must(errors.Join(err, theirs.Set(p.path, value(p.path), ttl)))
	}
	s.compare(contest{
		goroutines: goroutines,
		ours: []side{t.lookingUp("snowshed", func(id string) bool {
			got, err := cache.Fetch(ctx, ours, id)
			return err == nil && idOf(got) == id
		})},
		peers: []side{t.lookingUp("gin-cache store", func(id string) bool {
			var got T
			return theirs.Get(id, &got) == nil && idOf(got) == id
		})},
	})
	if n := int(loads.Load()); n != len(t.pages) {
		s.Fatalf("%d loads of %d keys", n, len(t.pages))
	}
}

func (t *traffic) lookingUp(name string, lookUp func(id string) bool) side {
	return side{name: name, start: func() func() bool {
		v := t.visitor()
		return func() bool { return lookUp(t.pages[v.next().page].path) }
	}}
}

// purge shows that a purge costs the same however many entries it ends.
func purge(s *scene, goroutines int) {
	s.compare(contest{
		goroutines: goroutines,
		ours:       []side{s.purging("1,000,000 entries", 1_000_000)}, peers: []side{s.purging("100,000 entries", 100_000)},
	})
}

func (s *scene) purging(name string, entries int) side {
	ctx, shield := context.Background(), s.shield(snowshed.Config{LocalBytes: 1 << 30})
	src, _ := source(s, shield, func(id string) int { return len(id) })
	for id := range entries {
		_, err := cache.Fetch(ctx, src, strconv.Itoa(id))
		s.must(err)
	}
	if held := shield.Cache().Usage().Entries; held != entries {
		s.Fatalf("%d of %d entries are held", held, entries)
	}
	purged := false
	purging := calling(name, func() bool {
		purged = true
		return shield.PurgeTags(ctx, "catalogue") == nil
	})
	purging.check = func() error {
		for id := 0; id < entries; id += entries / sampled {
			if _, held := cache.Peek(ctx, src, strconv.Itoa(id)); held == purged {
				return errors.New("an entry is held although purged, or gone although not")
			}
		}
		return nil
	}
	return purging
}
