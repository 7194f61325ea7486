package cache

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	defaultLocalBytes = 128 << 20
	minLocalBytes     = 64 << 10
	// closeWait bounds Close, since a refresh may be stuck in a hung handler.
	closeWait = 5 * time.Second
)

// Config configures a [Cache]. The zero Config is a local cache of 128 MiB.
type Config struct {
	// LocalBytes bounds the local tier, overheads included. Zero means 128 MiB.
	LocalBytes int64
	// Fleets are Redis stores, the primary first. Writes and purges go to all,
	// and reads to the first that answers. With none, the instance stands alone.
	Fleets []Fleet
	// Tiers are read in order after a miss in Redis. Without Fleets there is no
	// purge log to judge another process's entries by, so only this Cache's own
	// entries are read back.
	Tiers []Tier
	// Logger reports panics in refreshes. Nil means [slog.Default].
	Logger *slog.Logger
}

// A Cache is a chain of tiers, with the fills and purges that act on it. It is
// safe for concurrent use.
type Cache struct {
	start time.Time
	// glance is a recent Instant, or zero.
	glance atomic.Int64

	local  *localTier
	fleets []Fleet
	tiers  []Tier
	logger *slog.Logger

	purges purgeState
	loads  singleflight.Group

	fillsMu sync.Mutex
	fills   map[string]*Fill

	// refreshSlots holds one token for each refresh that is running.
	refreshSlots chan struct{}
	background   context.Context
	stop         context.CancelFunc
	closeOnce    sync.Once
}

// New returns a Cache. Close it when done.
func New(cfg Config) (*Cache, error) {
	size := cmp.Or(cfg.LocalBytes, defaultLocalBytes)
	switch {
	case size < minLocalBytes:
		return nil, fmt.Errorf("cache: LocalBytes is %d: want at least %d", size, minLocalBytes)
	case slices.Contains(cfg.Fleets, nil):
		return nil, fmt.Errorf("cache: Fleets[%d] is nil", slices.Index(cfg.Fleets, nil))
	case slices.Contains(cfg.Tiers, nil):
		return nil, fmt.Errorf("cache: Tiers[%d] is nil", slices.Index(cfg.Tiers, nil))
	}
	c := &Cache{
		start:        time.Now(),
		local:        newLocalTier(uint64(size)),
		fleets:       slices.Clone(cfg.Fleets),
		tiers:        slices.Clone(cfg.Tiers),
		logger:       cmp.Or(cfg.Logger, slog.Default()),
		purges:       purgeState{epoch: rand.Uint64() | 1},
		fills:        make(map[string]*Fill),
		refreshSlots: make(chan struct{}, maxRefreshes),
	}
	c.background, c.stop = context.WithCancel(context.Background())
	for _, fleet := range c.fleets {
		fleet.Follow(follower{c})
	}
	return c, nil
}

// Close cancels the running refreshes and waits up to five seconds for them.
// The Cache still serves afterwards, but refreshes nothing in the background.
// Its Fleets and Tiers stay open.
func (c *Cache) Close() {
	c.closeOnce.Do(func() {
		c.stop()
		giveUp := time.After(closeWait)
		for range cap(c.refreshSlots) {
			select {
			case c.refreshSlots <- struct{}{}:
			case <-giveUp:
				return
			}
		}
	})
}
