// Package jitter spreads expiry times, so that entries stored together do not
// expire together. It works with any cache or Redis client:
//
//	rdb.Set(ctx, key, value, jitter.TTL(time.Hour))
//
// No function panics or overflows, and a positive lifetime stays positive.
package jitter

import (
	"math"
	"math/rand/v2"
	"time"
)

// share makes the default spread a sixth of the lifetime.
const share = 6

// Add returns base plus a random duration from zero to spread. A negative
// base, which some clients read as "keep the TTL", is returned as it is.
func Add(base, spread time.Duration) time.Duration {
	if base < 0 {
		return base
	}
	return base + upTo(min(spread, math.MaxInt64-base))
}

// TTL lengthens base by up to a sixth: an hour becomes 3,600 to 4,200 seconds.
// Zero, which most clients read as "never expire", stays zero.
func TTL(base time.Duration) time.Duration { return Add(base, base/share) }

// Shorten takes up to a sixth off limit, for a lifetime that must not be exceeded.
func Shorten(limit time.Duration) time.Duration { return limit - upTo(limit/share) }

// After returns a random time from instant to a window after it, so that entries
// that are all due at midnight expire over the minutes that follow.
func After(instant time.Time, window time.Duration) time.Time { return instant.Add(upTo(window)) }

// Until returns the time left until [After], for use as a TTL. It is at least a
// millisecond, the shortest TTL that Redis has, even if that time has passed.
func Until(instant time.Time, window time.Duration) time.Duration {
	return max(time.Until(After(instant, window)), time.Millisecond)
}

func upTo(limit time.Duration) time.Duration {
	if limit <= 0 {
		return 0
	}
	return time.Duration(rand.Uint64N(uint64(limit) + 1))
}
