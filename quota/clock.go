package quota

import (
	"sync/atomic"
	"time"
)

// A moment is the monotonic time since the limiter was made.
type moment = time.Duration

// A clock tells moments, which cost half of what the time of day does. It
// looks at the time of day once a second, in case that has been set.
type clock struct {
	epoch     time.Time
	epochUnix atomic.Int64 // in nanoseconds
	checkAt   atomic.Int64 // a moment
}

func (c *clock) now() moment {
	now := time.Since(c.epoch)
	if int64(now) >= c.checkAt.Load() {
		wall := time.Now()
		c.epochUnix.Store(wall.UnixNano() - int64(wall.Sub(c.epoch)))
		c.checkAt.Store(int64(now + time.Second))
	}
	return now
}

// unix returns the first whole second of Unix time that is not before m.
func (c *clock) unix(m moment) int64 {
	return (c.epochUnix.Load() + int64(m+time.Second-1)) / int64(time.Second)
}
