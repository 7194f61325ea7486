package redisstore

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/cache"
)

const (
	leaseTTL      = 1500 * time.Millisecond
	renewInterval = 300 * time.Millisecond
	// leasePoll is how soon a waiter notices an expiry, or a release whose message was lost.
	leasePoll = 250 * time.Millisecond
)

// A lease's key holds its owner's token. A waiter sets a second key, named for
// that token, so that a release with nobody waiting publishes nothing.
const (
	// KEYS: lease, waiters. ARGV: token, channel, message.
	releaseScript = `if redis.pcall('get', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('del', KEYS[1])
if redis.call('set', KEYS[2], 'released', 'xx', 'keepttl') then redis.pcall('publish', ARGV[2], ARGV[3]) end
return 1`

	// KEYS: lease. ARGV: token, milliseconds.
	renewScript = `if redis.pcall('get', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('pexpire', KEYS[1], ARGV[2])`

	// KEYS: lease, waiters. ARGV: token, milliseconds, whether to wait.
	// A lease of the wrong type or lifetime is garbage.
	inspectScript = `if redis.pcall('get', KEYS[2]) == 'released' then return 'released' end
local owner, left = redis.pcall('get', KEYS[1]), redis.call('pttl', KEYS[1])
if type(owner) == 'table' or left == -1 or left > 2 * ARGV[2] then
  redis.call('del', KEYS[1])
  return 'vacant'
end
if owner ~= ARGV[1] then return 'vacant' end
if ARGV[3] == '1' then redis.call('set', KEYS[2], 'waiting', 'px', 2 * ARGV[2]) end
return 'held'`
)

// The replies of inspectScript, besides "vacant".
const (
	leaseHeld     = "held"
	leaseReleased = "released"
)

type lease struct {
	subject    uint64
	key, token string
}

func (l lease) keys() []string { return []string{l.key, l.key + ":" + l.token} }

// Claim takes the lease on filling an address, and returns the bytes that are
// there once it has it. If another instance holds the lease, Claim returns
// [cache.ErrClaimed] or, with wait, blocks until that instance is done and
// returns without a lease. Unless there is an error, the caller must call
// release, which does not block and takes effect after any earlier Set.
func (s *Store) Claim(ctx context.Context, at cache.Address, wait bool) (latest []byte, release func(), err error) {
	marker, entry := s.keys.entry(at)
	mine := lease{at.Subject, entry + ":lease", strconv.FormatUint(rand.Uint64(), 36)} //nolint:gosec // It need only differ.
	for ctx.Err() == nil {
		n, err := s.readableNode(ctx, entry)
		if err != nil {
			return nil, nil, err
		}
		read := newRead(ctx, marker, entry)
		owner, err := s.leases.take(n, mine, read)
		if err != nil {
			return nil, nil, err
		}
		if owner == mine {
			return s.entryOf(at, read), func() { s.leases.release(mine) }, nil
		}
		switch state, err := s.leases.outlast(ctx, n, owner, wait); {
		case err != nil:
			return nil, nil, err
		case state == leaseHeld:
			return nil, nil, cache.ErrClaimed
		case state == leaseReleased && wait:
			return s.afterRelease(ctx, n, at)
		}
	}
	return nil, nil, ctx.Err()
}

func (s *Store) afterRelease(ctx context.Context, n *node, at cache.Address) ([]byte, func(), error) {
	marker, entry := s.keys.entry(at)
	read := newRead(ctx, marker, entry)
	if err := n.calls.runSized(ctx, int(n.entrySize.Load()), read); err != nil {
		return nil, nil, err
	}
	return s.entryOf(at, read), func() {}, nil
}

// leases renews the leases that this instance holds, and wakes its waiters.
type leases struct {
	guard *guard
	keys  keyspace

	mu      sync.Mutex
	held    map[lease]struct{}
	waiters map[string][]bell // By the owner's token.
}

func newLeases(g *guard, keys keyspace) *leases {
	return &leases{guard: g, keys: keys, held: make(map[lease]struct{}), waiters: make(map[string][]bell)}
}

// take tries for a lease, then runs read, and returns the lease as it stands.
// It cannot be cancelled, which would leave a lease that nobody releases.
func (ls *leases) take(n *node, mine lease, read redis.Cmder) (lease, error) {
	ctx := context.Background()
	set := redis.NewStatusCmd(ctx, "set", mine.key, mine.token, "nx", "px", leaseTTL.Milliseconds())
	// Unlike GET, MGET does not fail on a key of the wrong type.
	owner := redis.NewSliceCmd(ctx, "mget", mine.key)
	if err := n.laneFor(mine.subject).runSized(ctx, int(n.entrySize.Load()), set, owner, read); err != nil {
		if mayHaveRun(err) {
			ls.giveUp(mine)
		}
		return lease{}, err
	}
	if set.Err() == nil {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		ls.held[mine] = struct{}{}
		return mine, nil
	}
	theirs := lease{subject: mine.subject, key: mine.key}
	for _, token := range owner.Val() {
		theirs.token, _ = token.(string)
	}
	return theirs, nil
}

func (ls *leases) release(l lease) {
	ls.mu.Lock()
	_, held := ls.held[l]
	delete(ls.held, l)
	ls.mu.Unlock()
	if held {
		ls.giveUp(l)
	}
}

func (ls *leases) giveUp(l lease) {
	ls.guard.write(l.key, l.subject, 0, eval(releaseScript, l.keys(), l.token, ls.keys.news, string(newsReleased)+l.token))
}

func (ls *leases) renew(context.Context) {
	ls.mu.Lock()
	held := slices.Collect(maps.Keys(ls.held))
	ls.mu.Unlock()
	for _, l := range held {
		if n, err := ls.guard.node(l.key); err == nil {
			renewal := eval(renewScript, []string{l.key}, l.token, leaseTTL.Milliseconds())
			_, _ = n.control.submit(n.isUp, 0, renewal) // The next round tries again.
		}
	}
}

// outlast returns the state of another's lease. With wait, that is not leaseHeld.
func (ls *leases) outlast(ctx context.Context, n *node, theirs lease, wait bool) (string, error) {
	released := newBell()
	defer ls.enlist(theirs.token, released)()
	for {
		inspect := eval(inspectScript, theirs.keys(), theirs.token, leaseTTL.Milliseconds(), wait)
		if err := n.calls.run(ctx, inspect); err != nil {
			return "", err
		}
		if state, err := inspect.Text(); state != leaseHeld || !wait {
			return state, err
		}
		select {
		case <-released:
		case <-time.After(leasePoll):
		case <-n.whileUp().Done():
			return "", errDown
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (ls *leases) enlist(token string, waiter bell) (leave func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.waiters[token] = append(ls.waiters[token], waiter)
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		ls.waiters[token] = slices.DeleteFunc(ls.waiters[token], func(b bell) bool { return b == waiter })
		if len(ls.waiters[token]) == 0 {
			delete(ls.waiters, token)
		}
	}
}

func (ls *leases) wake(token string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, waiter := range ls.waiters[token] {
		waiter.ring()
	}
}
