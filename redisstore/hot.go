package redisstore

import (
	"context"
	"time"
)

const (
	maxHotItems    = 1024
	maxHotItemSize = 4096
	hotTTL         = 6 * time.Hour
	// hotSpread is how much older an offer's best item can be than another's
	// worst, and still outrank it.
	hotSpread = 30 * time.Minute
)

// An item's score is the time of its offer plus a bonus for its rank, so that
// the offers of different instances interleave and old ones sink.
const (
	// KEYS: hot. ARGV: limit, seconds to live, seconds of spread, the items.
	offerScript = `local now = redis.call('time')[1]
local kind = redis.call('type', KEYS[1]).ok
if kind ~= 'zset' and kind ~= 'none' then redis.call('del', KEYS[1]) end
for i = 4, #ARGV do
  redis.call('zadd', KEYS[1], 'gt', now + ARGV[3] * (1 - (i - 4) / ARGV[1]), ARGV[i])
end
redis.call('zremrangebyscore', KEYS[1], '-inf', now - ARGV[2])
redis.call('zremrangebyscore', KEYS[1], now + 2 * ARGV[3], '+inf')
redis.call('zremrangebyrank', KEYS[1], 0, -ARGV[1] - 1)
return redis.call('expire', KEYS[1], ARGV[2])`

	// KEYS: hot. ARGV: the last rank.
	hotScript = `if redis.call('type', KEYS[1]).ok ~= 'zset' then return {} end
return redis.call('zrevrange', KEYS[1], 0, ARGV[1])`
)

// ShareHot offers descriptions of this instance's hottest requests, best first.
// It takes up to 1,024, of up to 4 KiB each. It does not block, and drops the
// offer while Redis is away.
func (s *Store) ShareHot(items []string) {
	args, bytes := []any{maxHotItems, int(hotTTL.Seconds()), int(hotSpread.Seconds())}, 0
	for _, item := range items[:min(len(items), maxHotItems)] {
		if len(item) <= maxHotItemSize {
			args, bytes = append(args, item), bytes+len(item)
		}
	}
	if bytes > 0 {
		s.guard.write(s.keys.hot, 0, bytes, eval(offerScript, []string{s.keys.hot}, args...))
	}
}

// Hot returns up to n of the items that the fleet has offered in the last six
// hours, best first.
func (s *Store) Hot(ctx context.Context, n int) ([]string, error) {
	if n <= 0 {
		return nil, nil
	}
	cmd := eval(hotScript, []string{s.keys.hot}, min(n, maxHotItems)-1)
	if err := s.guard.control(ctx, s.keys.hot, cmd); err != nil {
		return nil, unreachable(err)
	}
	return cmd.StringSlice()
}
