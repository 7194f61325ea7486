package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	beatInterval = time.Second
	rosterTTL    = 3 * time.Second
	// maxAbsences is how many beats an instance may be missing from Redis's roster
	// before it counts as dead. After an outage, each needs time to sign in again.
	maxAbsences  = 3
	maxInstances = 4096
)

const (
	// KEYS: roster. ARGV: instance, milliseconds, limit, channel, message.
	// It removes before it adds, which Redis allows even when out of memory.
	beatScript = `local time = redis.call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if redis.call('type', KEYS[1]).ok ~= 'zset' then redis.call('del', KEYS[1]) end
redis.call('zremrangebyscore', KEYS[1], '-inf', now)
redis.call('zremrangebyscore', KEYS[1], now + 2 * ARGV[2], '+inf')
if redis.call('zadd', KEYS[1], now + ARGV[2], ARGV[1]) == 1 then redis.pcall('publish', ARGV[4], ARGV[5]) end
redis.call('pexpire', KEYS[1], ARGV[2])
return redis.call('zrange', KEYS[1], 0, ARGV[3] - 1)`

	// KEYS: roster. ARGV: instance, channel, message.
	leaveScript = `redis.call('zrem', KEYS[1], ARGV[1])
redis.pcall('publish', ARGV[2], ARGV[3])
return 1`
)

// Size returns the last known number of live instances, which is at least 1.
// It keeps its value while Redis is away.
func (s *Store) Size() int { return int(s.roster.size.Load()) }

// A roster knows which instances are live.
type roster struct {
	guard *guard
	keys  keyspace
	self  string
	token uint64
	size  atomic.Int64
	// beatAt is when the latest regular beat was sent.
	beatAt time.Time

	mu sync.Mutex
	// absences has a key for each live instance.
	absences map[string]int
	stale    bool
	leavers  []string
	left     bool
}

// A rollCall is what one beat found.
type rollCall struct {
	present, leavers []string
	regular          bool
}

func newRoster(g *guard, keys keyspace) *roster {
	host, _ := os.Hostname()
	r := &roster{guard: g, keys: keys, token: rand.Uint64()} //nolint:gosec // It need only differ.
	r.self = fmt.Sprintf("%s-%012x", cmp.Or(host, "instance"), r.token>>16)
	r.absences = map[string]int{r.self: 0}
	r.size.Store(1)
	return r
}

func (r *roster) list() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.absences))
}

// hear notes that the roster has changed, and who left if anybody did.
func (r *roster) hear(leaver string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = true
	if leaver != "" && len(r.leavers) < maxInstances {
		r.leavers = append(r.leavers, leaver)
	}
}

// beat signs in and reads the roster, if that is due. Otherwise, or if it
// fails, the roll call is empty.
func (r *roster) beat(ctx context.Context) rollCall {
	n, err := r.guard.node(r.keys.roster)
	if err != nil || !n.isUp() {
		return rollCall{}
	}
	cmd := eval(beatScript, []string{r.keys.roster},
		r.self, rosterTTL.Milliseconds(), maxInstances, r.keys.news, string(newsJoined))
	call, b := r.submitIfDue(func() (*batch, error) { return n.control.submit(n.isUp, 0, cmd) })
	if b == nil || b.result(ctx, cmd) != nil {
		return rollCall{}
	}
	call.present, _ = cmd.StringSlice()
	return call
}

// submitIfDue holds the lock, so that no beat is queued behind leave.
func (r *roster) submitIfDue(submit func() (*batch, error)) (rollCall, *batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	call := rollCall{leavers: r.leavers, regular: time.Since(r.beatAt) >= beatInterval}
	if r.left || !call.regular && !r.stale {
		return rollCall{}, nil
	}
	if call.regular {
		r.beatAt = time.Now()
	}
	r.stale, r.leavers = false, nil
	b, _ := submit() // The next beat tries again.
	return call, b
}

// accept takes in a roll call. The log must have been read since: an instance is
// forgotten only when all its purges are known.
func (r *roster) accept(call rollCall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range call.leavers {
		delete(r.absences, id)
	}
	if call.regular {
		for id := range r.absences {
			r.absences[id]++
		}
	}
	for _, id := range append(call.present, r.self) {
		r.absences[id] = 0
	}
	maps.DeleteFunc(r.absences, func(_ string, absences int) bool { return absences > maxAbsences })
	r.size.Store(int64(len(r.absences)))
}

func (r *roster) leave(ctx context.Context) {
	r.mu.Lock()
	r.left = true
	r.mu.Unlock()
	cmd := eval(leaveScript, []string{r.keys.roster}, r.self, r.keys.news, string(newsLeft)+r.self)
	_ = r.guard.control(ctx, r.keys.roster, cmd) // Failing that, the others notice the silence.
}
