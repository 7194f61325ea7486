package cache

import (
	"context"
	"runtime/debug"
	"time"
)

const (
	maxRefreshes = 256
	// refreshPause is how long an entry rests after a refresh that left it stale.
	refreshPause = 100 * time.Millisecond
)

// Due reports whether a refresh of e is worth starting: none is running or has
// just come to nothing, and there is room for one. It costs next to nothing.
func (c *Cache) Due(e *Entry, now Instant) bool {
	return Instant(e.retryAt.Load()) <= now && len(c.refreshSlots) < cap(c.refreshSlots)
}

// Refresh replaces e in the background, unless this or another instance is doing
// so or has done so. It calls ask with a fill to lead, and with a context that has
// no values and ends when the Cache closes.
func (c *Cache) Refresh(key Key, e *Entry, timeout time.Duration, decode Decoder, ask func(context.Context, *Fill)) {
	select {
	case c.refreshSlots <- struct{}{}:
	default:
		return
	}
	f, leads := c.Join(key, timeout)
	if !leads {
		<-c.refreshSlots
		return
	}
	e.retryAt.Store(int64(f.deadline))
	go func() {
		defer c.endRefresh(f, e)
		if held := c.local.get(key.Name); held != e && c.Check(held, c.Now(), 0) == Fresh {
			return
		}
		better, err := f.Claim(c.background, decode, false)
		if err == nil && c.Check(better, c.Now(), 0) != Fresh {
			ask(c.background, f)
		}
	}()
}

func (c *Cache) endRefresh(f *Fill, e *Entry) {
	if cause := recover(); cause != nil {
		c.logger.Error("snowshed: panic in a refresh", "route", f.key.Group, "panic", cause, "stack", string(debug.Stack()))
	}
	f.Finish(nil, nil)
	e.retryAt.Store(int64(c.Now().add(refreshPause)))
	<-c.refreshSlots
}
