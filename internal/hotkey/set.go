package hotkey

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	countersPerSet  = 8
	sightingsPerSet = 32
	// entryScore is what a key has earned when it is first tracked: two samples.
	entryScore = 2
)

// A set holds the keys that share part of their hash, so that finding one, or
// the one to evict, looks at a few counters only.
type set[V any] struct {
	counters [countersPerSet]atomic.Pointer[counter[V]]

	mu sync.Mutex
	// sightings is a ring of the marks of untracked keys. One-off keys end here.
	sightings [sightingsPerSet]uint32
	next      int
}

// A counter is the decaying count of one key's samples.
type counter[V any] struct {
	key      string
	mark     uint32
	value    atomic.Pointer[V] // nil until the key is described
	hotUntil atomic.Int64

	// The set's mutex guards these.
	score    float64
	scoredAt time.Duration
}

func (s *set[V]) find(key string, mark uint32) *counter[V] {
	for i := range s.counters {
		if c := s.counters[i].Load(); c != nil && c.mark == mark && c.key == key {
			return c
		}
	}
	return nil
}

// observe counts a sample, and returns the key's counter if it is a new one.
func (s *set[V]) observe(key string, mark uint32, now time.Duration) *counter[V] {
	if !s.mu.TryLock() {
		return nil
	}
	defer s.mu.Unlock()
	if c := s.find(key, mark); c != nil {
		c.count(now)
		return nil
	}
	if !s.sighted(mark) {
		return nil
	}
	place := s.challenge(now)
	if place == nil {
		return nil
	}
	c := &counter[V]{key: key, mark: mark, score: entryScore, scoredAt: now}
	place.Store(c)
	return c
}

// sighted reports whether a mark was seen lately, and notes it if not.
func (s *set[V]) sighted(mark uint32) bool {
	if slices.Contains(s.sightings[:], mark) {
		return true
	}
	s.sightings[s.next] = mark
	s.next = (s.next + 1) % sightingsPerSet
	return false
}

// challenge returns a place for a newcomer, or nil. Each challenge that fails
// costs the weakest counter a point, so a busier key soon displaces it.
func (s *set[V]) challenge(now time.Duration) *atomic.Pointer[counter[V]] {
	var weakest *atomic.Pointer[counter[V]]
	lowest := math.Inf(1)
	for i := range s.counters {
		place := &s.counters[i]
		c := place.Load()
		if c == nil {
			return place
		}
		if score := c.decay(now); score < lowest {
			weakest, lowest = place, score
		}
	}
	if lowest < entryScore {
		return weakest
	}
	weakest.Load().score--
	return nil
}

func (s *set[V]) appendItems(items []Item[V], now time.Duration) []Item[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.counters {
		c := s.counters[i].Load()
		if c == nil {
			continue
		}
		if value, rate := c.value.Load(), c.decay(now)*perSample; value != nil && rate >= idlePerSecond {
			items = append(items, Item[V]{Key: c.key, Value: *value, PerSecond: rate})
		}
	}
	return items
}

func (c *counter[V]) count(now time.Duration) {
	c.score = c.decay(now) + 1
	if c.score*perSample >= hotPerSecond {
		c.hotUntil.Store(int64(now + hotFor))
	}
}

// decay brings the score up to date and returns it.
func (c *counter[V]) decay(now time.Duration) float64 {
	if now > c.scoredAt {
		c.score *= math.Exp(float64(c.scoredAt-now) / float64(memory))
		c.scoredAt = now
	}
	return c.score
}
