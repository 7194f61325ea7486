package expiry

import (
	"context"
	"slices"
	"sync"
	"time"
)

// provisionalTTL bounds an entry that was built from stale or degraded parts, so
// that it absorbs load without outliving its cause by long.
const provisionalTTL = time.Second

// Wishes are what a handler or loader asked for its entry.
type Wishes struct {
	// TTL counts only if HasTTL is set.
	TTL      time.Duration
	HasTTL   bool
	NotAfter time.Time
	Tags     []string
	NoStore  bool
	// Provisional means that the entry was built from stale or degraded parts.
	Provisional bool
}

// EndBy moves NotAfter to t, if that is sooner.
func (w *Wishes) EndBy(t time.Time) {
	if !t.IsZero() && (w.NotAfter.IsZero() || t.Before(w.NotAfter)) {
		w.NotAfter = t
	}
}

// Limit returns l as far as the wishes allow it.
func (w *Wishes) Limit(l Lifetime) Lifetime {
	l.NotAfter = w.NotAfter
	if w.Provisional {
		l.Fresh = min(l.Fresh, l.Age+provisionalTTL)
		l.WhileRefreshing = min(l.WhileRefreshing, provisionalTTL)
	}
	return l
}

// A Collector gathers the wishes of one fill, from any of its goroutines.
type Collector struct {
	mu     sync.Mutex
	wishes Wishes
}

// ContextKey is the key under which a fill's context holds its *Collector.
type ContextKey struct{}

// Wish edits the wishes of the fill that ctx belongs to, if there is one.
func Wish(ctx context.Context, edit func(*Wishes)) {
	if c, ok := ctx.Value(ContextKey{}).(*Collector); ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		edit(&c.wishes)
	}
}

// Wishes returns what has been asked so far.
func (c *Collector) Wishes() Wishes {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.wishes
	w.Tags = slices.Clip(w.Tags)
	return w
}
