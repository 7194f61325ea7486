package cache

import "time"

const (
	// glanceLife is for how long one reading of the clock is reused.
	glanceLife = 10 * time.Millisecond
	// glanceMargin allows for the timer that retires a reading to run very late.
	glanceMargin = time.Second
)

// An Instant is a reading of one Cache's monotonic clock.
type Instant int64

func (i Instant) add(d time.Duration) Instant { return i + Instant(d) }

// Now reads the clock, at about half the cost of [time.Now].
func (c *Cache) Now() Instant { return Instant(time.Since(c.start)) }

// NowFor returns a time to check e by. While e is far from any limit, that is a reading up
// to some milliseconds old, which spares a hit the clock.
func (c *Cache) NowFor(e *Entry) Instant {
	if e == nil || e.notAfter != 0 {
		return c.Now()
	}
	glance := Instant(c.glance.Load())
	if glance != 0 && glance.add(glanceMargin) < e.young {
		return glance
	}
	now := c.Now()
	if glance == 0 && now != 0 && c.glance.CompareAndSwap(0, int64(now)) {
		time.AfterFunc(glanceLife, func() { c.glance.Store(0) })
	}
	return now
}

// wallOrigin returns the wall time of Instant zero, in Unix nanoseconds. It is worked out
// anew each time, because the wall clock can step.
func (c *Cache) wallOrigin() Instant {
	now := time.Now()
	return Instant(now.UnixNano()) - Instant(now.Sub(c.start))
}
