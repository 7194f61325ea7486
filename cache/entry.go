package cache

import (
	"crypto/sha256"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/ledger"
)

// A Key names an entry.
type Key struct {
	// Name is unique to the entry.
	Name string
	// Group is the route or [Source] that the entry belongs to.
	Group string
	// Subject is what the entry is about, such as its URL. Entries may share one.
	Subject string
}

func (k Key) address() Address {
	var buffer [128]byte
	digest := sha256.Sum256(append(buffer[:0], k.Name...))
	return Address{Subject: uint64(subjectLabel(k.Subject)), Digest: [16]byte(digest[:16])}
}

// Each kind of name has its own seed, so that a tag can't pass for a route.
func groupLabel(name string) ledger.Label   { return label(1, name) }
func subjectLabel(name string) ledger.Label { return label(2, name) }
func tagLabel(name string) ledger.Label     { return label(3, name) }

func label(seed uint64, name string) ledger.Label {
	var digest xxhash.Digest
	digest.ResetWithSeed(seed)
	_, _ = digest.WriteString(name)
	return ledger.Label(digest.Sum64())
}

// A Value is the content of an entry. It never changes once stored.
type Value interface {
	// Size returns the bytes of heap that the value keeps alive.
	Size() int
	// Append appends the bytes from which a [Decoder] rebuilds the value.
	Append(b []byte) []byte
	// Negative reports whether the value only says that there is nothing to
	// serve. Such entries have a small tier of their own, so that a crawler can't
	// push out the others with them.
	Negative() bool
}

// A Decoder rebuilds a [Value], which may keep b. It returns nil for bad bytes.
type Decoder func(b []byte) Value

// An Entry is a [Value] with its lifetime and the names that it can be purged by.
type Entry struct {
	name  string
	value Value
	// judged is the latest local purge that the entry has been checked against.
	judged atomic.Uint64
	// softened is set once a soft purge has named the entry, and evicted once it has left
	// the local tier.
	softened, evicted atomic.Bool
	// born is when the origin was asked. The others end a stage of [Freshness] each.
	born, young, fresh, stale, final Instant
	// notAfter is the hard end that its producer set, or zero.
	notAfter Instant
	// retryAt keeps a refresh that came to nothing from repeating on every hit.
	retryAt atomic.Int64
	labels  []ledger.Label
	tags    []string
	// labelRoom holds the labels of an entry with few tags.
	labelRoom [5]ledger.Label
}

// subjectIndex is where an entry's labels hold its subject.
const subjectIndex = 2

func newEntry(key Key, value Value, tags []string) *Entry {
	e := &Entry{name: key.Name, value: value, tags: tags}
	e.labels = slices.Grow(e.labelRoom[:0], subjectIndex+1+len(tags))
	e.labels = append(e.labels, ledger.Everything, groupLabel(key.Group), subjectLabel(key.Subject))
	for _, tag := range tags {
		e.labels = append(e.labels, tagLabel(tag))
	}
	return e
}

// setLifetime fixes the entry's instants. Its age counts from when the fill
// began, and time spent in the origin does not count against its freshness.
func (e *Entry) setLifetime(l expiry.Lifetime, began, now Instant) {
	e.born = began.add(-l.Age)
	e.fresh = now.add(l.Fresh - l.Age)
	e.stale = e.fresh.add(l.WhileRefreshing)
	e.final = max(e.stale, e.fresh.add(l.OnFailure))
	if !l.NotAfter.IsZero() {
		e.notAfter = now.add(min(max(time.Until(l.NotAfter), -expiry.Forever), expiry.Forever))
		e.fresh, e.stale, e.final = min(e.fresh, e.notAfter), min(e.stale, e.notAfter), min(e.final, e.notAfter)
	}
	e.young = e.fresh - max(e.fresh-now, 0)/5
}

// Name returns the [Key.Name] that the entry is stored under.
func (e *Entry) Name() string { return e.name }

// Confirmable reports whether the origin's word that nothing has changed may renew the entry. After
// a soft purge it proves too little, and it would not bring a new [NotAfter].
func (e *Entry) Confirmable() bool { return !e.softened.Load() && e.notAfter == 0 }

// Value returns the entry's content.
func (e *Entry) Value() Value { return e.value }

// Tags returns the entry's tags, which the caller must not change.
func (e *Entry) Tags() []string { return e.tags }

// Age returns how long ago the origin was asked for the entry.
func (e *Entry) Age(now Instant) time.Duration { return time.Duration(max(now-e.born, 0)) }

// TTL returns for how long the entry stays fresh. It is negative afterwards.
func (e *Entry) TTL(now Instant) time.Duration { return time.Duration(e.fresh - now) }

// Remaining returns for how long the entry can serve at all.
func (e *Entry) Remaining(now Instant) time.Duration { return time.Duration(e.final - now) }

// Freshness says what an entry is good for. Greater is less.
type Freshness uint8

// The stages of an entry's life.
const (
	// Fresh entries serve.
	Fresh Freshness = iota
	// Aging entries are fresh, but in the last fifth of that.
	Aging
	// Stale entries serve while a refresh runs.
	Stale
	// Lapsed entries serve only when the origin fails or is out of reach.
	Lapsed
	// Expired entries serve only once the origin has confirmed them.
	Expired
	// Gone entries are purged or absent.
	Gone
)

// Check returns what e, which may be nil, is good for now. If maxSilence is not
// zero, an entry expires once purges of it may have gone unheard for that long.
func (c *Cache) Check(e *Entry, now Instant, maxSilence time.Duration) Freshness {
	switch {
	case e == nil || !c.survives(e):
		return Gone
	case maxSilence > 0 && e.Age(now) > maxSilence && c.silence() > maxSilence:
		return Expired
	case now < e.fresh && !e.softened.Load():
		if now >= e.young {
			return Aging
		}
		return Fresh
	case now < e.stale:
		return Stale
	case now < e.final:
		return Lapsed
	}
	return Expired
}
