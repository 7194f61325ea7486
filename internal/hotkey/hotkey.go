// Package hotkey finds the most requested keys as they happen, in bounded
// memory, from a sample of the requests.
package hotkey

import (
	"cmp"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	sampleEvery = 16
	setCount    = 128

	// memory is the time constant of the decay. A steady key's score settles at
	// the number of samples that it gets in this time.
	memory = 4 * time.Second
	// perSample is the requests a second that one point of score stands for.
	perSample = sampleEvery / float64(memory/time.Second)

	hotPerSecond  = 50
	idlePerSecond = 1
	// hotFor carries a hot key across the gaps between its samples.
	hotFor = 5 * time.Second
)

// Sample reports true for one call in 16, at random. It writes no shared memory.
func Sample() bool { return rand.Uint32()%sampleEvery == 0 }

// A Tracker follows up to 1,024 keys, each with a description of type V. It is
// safe for concurrent use.
type Tracker[V any] struct {
	seed    maphash.Seed
	created time.Time
	sets    [setCount]set[V]
}

// An Item is a tracked key.
type Item[V any] struct {
	Key   string
	Value V
	// PerSecond estimates its requests a second over the last few seconds.
	PerSecond float64
}

// New returns an empty tracker.
func New[V any]() *Tracker[V] {
	return &Tracker[V]{seed: maphash.MakeSeed(), created: time.Now()}
}

// Observe counts a request for which [Sample] was true. It drops the sample
// rather than wait. When it starts to track the key it calls describe, under no
// lock; a key that is seen only once is never tracked.
func (t *Tracker[V]) Observe(key string, describe func() V) {
	s, mark := t.locate(key)
	if added := s.observe(key, mark, t.now()); added != nil {
		value := describe()
		added.value.Store(&value)
	}
}

// Hot reports whether key gets about 50 requests a second or more. It is true
// some 200 requests into a burst, and until 5 seconds after it. It takes no lock.
func (t *Tracker[V]) Hot(key string) bool {
	s, mark := t.locate(key)
	c := s.find(key, mark)
	return c != nil && t.now() < time.Duration(c.hotUntil.Load())
}

// Top returns up to n of the most requested keys, hot or not, the most
// requested first.
func (t *Tracker[V]) Top(n int) []Item[V] {
	var items []Item[V]
	now := t.now()
	for i := range t.sets {
		items = t.sets[i].appendItems(items, now)
	}
	slices.SortFunc(items, func(a, b Item[V]) int {
		return cmp.Or(cmp.Compare(b.PerSecond, a.PerSecond), cmp.Compare(a.Key, b.Key))
	})
	return items[:min(max(n, 0), len(items))]
}

// locate returns the set that a key belongs to, and its mark within the set.
func (t *Tracker[V]) locate(key string) (*set[V], uint32) {
	hash := maphash.String(t.seed, key)
	return &t.sets[hash%setCount], uint32(hash >> 32)
}

func (t *Tracker[V]) now() time.Duration { return time.Since(t.created) }
