package cache

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"
	"unsafe"

	"github.com/maypok86/otter/v2"
)

const (
	// entryOverhead covers the Entry itself, otter's node, bucket and sketch, and
	// the count of its subject.
	entryOverhead = 352
	// negativeShare is the part of the local tier that negative entries may take.
	negativeShare = 16
	// A read from the front goes to otter's eviction policy one time in readSampling.
	// Popular entries still stand out, and a hit skips most of the bookkeeping.
	readSampling = 16
)

// localTier holds decoded entries. It keeps no clock: an entry's own instants
// decide its use, and size alone decides its eviction.
type localTier struct {
	entries   *otter.Cache[string, *Entry]
	negatives *otter.Cache[string, *Entry]
	front     front
	subjects  subjectSet
}

func newLocalTier(size uint64) *localTier {
	t := &localTier{front: newFront(size)}
	t.entries = t.newSegment(size - size/negativeShare)
	t.negatives = t.newSegment(size / negativeShare)
	return t
}

func (t *localTier) newSegment(size uint64) *otter.Cache[string, *Entry] {
	return otter.Must(&otter.Options[string, *Entry]{
		MaximumWeight: size,
		Weigher:       weigh,
		// Upkeep on the caller's goroutine leaves nothing for Close to stop.
		Executor: func(task func()) { task() },
		OnAtomicDeletion: func(event otter.DeletionEvent[string, *Entry]) {
			t.front.remove(event.Value)
			t.subjects.remove(event.Value.labels[subjectIndex])
		},
	})
}

func weigh(name string, e *Entry) uint32 {
	size := entryOverhead + len(name) + e.value.Size() + 8*len(e.labels)
	for _, tag := range e.tags {
		size += 16 + len(tag)
	}
	return uint32(min(uint64(size), math.MaxUint32))
}

func (t *localTier) get(name string) *Entry {
	if e := t.front.get(name); e != nil && rand.Uint32()%readSampling != 0 {
		return e
	}
	if e, ok := t.entries.GetIfPresent(name); ok {
		t.front.add(e)
		return e
	}
	e, _ := t.negatives.GetIfPresent(name)
	return e
}

func (t *localTier) put(e *Entry) {
	home, other := t.entries, t.negatives
	if e.value.Negative() {
		home, other = other, home
	}
	t.subjects.add(e.labels[subjectIndex])
	home.Set(e.name, e)
	if _, ok := other.GetEntryQuietly(e.name); ok {
		other.Invalidate(e.name)
	}
}

// Local returns the local tier's entry of that name, or nil. It neither keeps nor
// copies name, so a hit need not allocate. Pass the entry to [Cache.Check].
func (c *Cache) Local(name []byte) *Entry {
	return c.local.get(unsafe.String(unsafe.SliceData(name), len(name)))
}

// Evict drops an entry from the local tier.
func (c *Cache) Evict(name string) {
	c.local.entries.Invalidate(name)
	c.local.negatives.Invalidate(name)
}

// Usage describes the local tier.
type Usage struct {
	Entries  int    `json:"entries"`
	Bytes    uint64 `json:"bytes"`
	MaxBytes uint64 `json:"max_bytes"`
}

// Usage returns how full the local tier is.
func (c *Cache) Usage() Usage {
	entries, negatives := c.local.entries, c.local.negatives
	return Usage{
		Entries:  entries.EstimatedSize() + negatives.EstimatedSize(),
		Bytes:    entries.WeightedSize() + negatives.WeightedSize(),
		MaxBytes: entries.GetMaximum() + negatives.GetMaximum(),
	}
}

// TTLs yields for how long each fresh entry of the local tier stays fresh. It
// visits the whole tier.
func (c *Cache) TTLs() iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		now := c.Now()
		for e := range c.local.entries.Values() {
			if c.Check(e, now, 0) <= Aging && !yield(e.TTL(now)) {
				return
			}
		}
	}
}

// About yields the local entries of a subject. It visits the whole tier.
func (c *Cache) About(subject string) iter.Seq[*Entry] {
	label := subjectLabel(subject)
	return func(yield func(*Entry) bool) {
		for _, segment := range []*otter.Cache[string, *Entry]{c.local.entries, c.local.negatives} {
			for e := range segment.Values() {
				if e.labels[subjectIndex] == label && !yield(e) {
					return
				}
			}
		}
	}
}
