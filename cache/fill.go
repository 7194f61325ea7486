package cache

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/ledger"
)

// Limits on one entry and one fill.
const (
	// MaxTags is how many tags an entry can have. One with more is not stored,
	// since dropping a tag would lose its purges.
	MaxTags = 1024

	maxWaiters = 1 << 16
)

// ErrCrowded reports that a fill has as many waiters as it may.
var ErrCrowded = errors.New("cache: too many callers are waiting for this entry")

// A Fill is one attempt to get an entry from the origin. Its leader may Claim and
// Store, and must Finish. Everybody else may only Wait.
type Fill struct {
	c        *Cache
	key      Key
	subject  ledger.Label
	deadline Instant
	// began and judged are the clock and the latest purge when the origin was asked.
	began   Instant
	judged  uint64
	waiters atomic.Int32

	mu sync.Mutex
	// done is made by the first waiter, since most fills have none.
	done     chan struct{}
	release  func()
	finished bool
	entry    *Entry
	err      error
}

// Join returns the fill in flight for a key, or starts one that the caller leads.
// A fill that has outrun its timeout no longer holds its key.
func (c *Cache) Join(key Key, timeout time.Duration) (f *Fill, leads bool) {
	now := c.Now()
	c.fillsMu.Lock()
	defer c.fillsMu.Unlock()
	if f = c.fills[key.Name]; f != nil && now < f.deadline {
		return f, false
	}
	f = c.newFill(key, now, timeout)
	c.fills[key.Name] = f
	return f, true
}

// Solo starts a fill that nobody can join, for an answer that is unlikely to be
// fit for sharing.
func (c *Cache) Solo(key Key) *Fill { return c.newFill(key, c.Now(), expiry.Forever) }

func (c *Cache) newFill(key Key, now Instant, timeout time.Duration) *Fill {
	f := &Fill{c: c, key: key, subject: subjectLabel(key.Subject), began: now, deadline: now.add(timeout)}
	// Read first, so that a purge of the subject never spares this fill unnoticed.
	f.judged = c.purges.latest.Load()
	c.local.subjects.add(f.subject)
	return f
}

// Key returns the key that is being filled.
func (f *Fill) Key() Key { return f.key }

// Waiters returns how many callers are waiting.
func (f *Fill) Waiters() int { return int(f.waiters.Load()) }

func (f *Fill) left() time.Duration { return time.Duration(f.deadline - f.c.Now()) }

// Claim makes this the only fill of its key in the fleet, and returns the best
// entry that there is by then, if any. While another instance is
// filling, it waits until the fill's deadline or, without wait, returns
// [ErrClaimed]. Without Redis it succeeds at once.
func (f *Fill) Claim(ctx context.Context, decode Decoder, wait bool) (*Entry, error) {
	if len(f.c.fleets) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.left())
	defer cancel()
	at := f.key.address()
	for _, fleet := range f.c.fleets {
		latest, release, err := fleet.Claim(ctx, at, wait)
		switch {
		case err == nil:
			f.hold(release)
			// Another caller may have promoted the same entry during the wait.
			return cmp.Or(f.c.promote(f.key, at, latest, decode), f.c.local.get(f.key.Name)), nil
		case errors.Is(err, ErrClaimed):
			return nil, err
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
	}
	return nil, nil
}

func (f *Fill) hold(release func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.finished {
		release()
		return
	}
	f.release = release
}

// NewEntry makes an entry under key, which shares the fill's group and subject. Any purge since
// the fill began counts against it.
func (f *Fill) NewEntry(key Key, value Value, lifetime expiry.Lifetime, tags []string) *Entry {
	e := newEntry(key, value, tags)
	e.setLifetime(lifetime, f.began, f.c.Now())
	e.judged.Store(f.judged)
	return e
}

// Store writes one of the fill's entries to every tier, unless it has been purged already or the
// fill has finished.
func (f *Fill) Store(e *Entry) {
	if f.storeLocal(e) {
		key := f.key
		key.Name = e.name
		f.c.share(key, e)
	}
}

// StoreLocal is like Store, but for the local tier alone.
func (f *Fill) StoreLocal(e *Entry) { f.storeLocal(e) }

func (f *Fill) storeLocal(e *Entry) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.finished || !f.c.survives(e) {
		return false
	}
	f.c.local.put(e)
	return true
}

// Discard removes the key's entry from every tier, when the origin has given an
// answer that ends it.
func (f *Fill) Discard() {
	f.c.Evict(f.key.Name)
	f.c.unshare(f.key)
}

// Finish frees the key and hands the waiters an entry, an error, or neither if the
// answer can't be shared. Only the first call counts, from any goroutine.
func (f *Fill) Finish(e *Entry, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.finished {
		return
	}
	f.finished, f.entry, f.err = true, e, err
	f.c.forget(f)
	if f.done != nil {
		close(f.done)
	}
	if f.release != nil {
		f.release()
	}
}

func (c *Cache) forget(f *Fill) {
	c.local.subjects.remove(f.subject)
	c.fillsMu.Lock()
	defer c.fillsMu.Unlock()
	if c.fills[f.key.Name] == f {
		delete(c.fills, f.key.Name)
	}
}

// Wait returns what the leader passed to Finish. It returns
// [context.DeadlineExceeded] at the fill's deadline, and ctx's error if the caller
// leaves. The entry may have been purged since: pass it to [Cache.Check].
func (f *Fill) Wait(ctx context.Context) (*Entry, error) {
	defer f.waiters.Add(-1)
	if f.waiters.Add(1) > maxWaiters {
		return nil, ErrCrowded
	}
	if done := f.pending(); done != nil {
		timer := time.NewTimer(f.left() + leaderGrace)
		defer timer.Stop()
		select {
		case <-done:
		case <-timer.C:
			return nil, context.DeadlineExceeded
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return f.entry, f.err
}

// leaderGrace lets a leader that acts on its own deadline speak first.
const leaderGrace = 20 * time.Millisecond

// pending returns a channel that Finish will close, or nil if it has been called.
func (f *Fill) pending() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.finished {
		return nil
	}
	if f.done == nil {
		f.done = make(chan struct{})
	}
	return f.done
}
