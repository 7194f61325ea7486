package cache

import (
	"context"
	"time"
)

// maxTierTTL lets the tiers forget entries that never expire, once nobody
// refreshes them.
const maxTierTTL = 30 * 24 * time.Hour

// Load looks for a key behind the local tier, promotes what it finds, and returns
// it if it is better than the local entry. It returns nil otherwise, and on any
// failure of a tier. Concurrent loads of a key share one read.
func (c *Cache) Load(ctx context.Context, key Key, decode Decoder) *Entry {
	if len(c.fleets)+len(c.tiers) == 0 {
		return nil
	}
	loaded, _, _ := c.loads.Do(key.Name, func() (any, error) {
		return c.load(context.WithoutCancel(ctx), key, decode), nil
	})
	e, _ := loaded.(*Entry)
	return e
}

func (c *Cache) load(ctx context.Context, key Key, decode Decoder) *Entry {
	at := key.address()
	for _, fleet := range c.fleets {
		b, err := fleet.Get(ctx, at)
		if err != nil {
			continue
		}
		if e := c.promote(key, at, b, decode); e != nil {
			return e
		}
		break
	}
	for _, tier := range c.tiers {
		b, _ := tier.Get(ctx, at) // a failure is a miss
		if e := c.promote(key, at, b, decode); e != nil {
			return e
		}
	}
	return nil
}

// promote moves stored bytes into the local tier, unless they are bad, spent,
// purged or no newer than what is there.
func (c *Cache) promote(key Key, at Address, b []byte, decode Decoder) *Entry {
	e, validAt := c.decode(key, at, b, decode)
	if e == nil || e.final <= c.Now() || !c.admit(e, validAt) {
		return nil
	}
	if held := c.local.get(key.Name); held != nil && c.survives(held) && !e.supersedes(held) {
		return nil
	}
	c.local.put(e)
	return e
}

// clockSlack covers the error of taking an instant to wall time and back.
const clockSlack = Instant(100 * time.Microsecond)

// supersedes reports whether e comes from a later fill than held. A soft purge
// orders them exactly; otherwise only the clocks can.
func (e *Entry) supersedes(held *Entry) bool {
	if softened := held.softened.Load(); softened != e.softened.Load() {
		return softened
	}
	return e.born > held.born+clockSlack
}

// share queues a write of the entry to the tiers behind the local one.
func (c *Cache) share(key Key, e *Entry) {
	if len(c.fleets)+len(c.tiers) == 0 {
		return
	}
	ttl := min(e.Remaining(c.Now()), maxTierTTL)
	if ttl <= 0 {
		c.unshare(key)
		return
	}
	validAt := c.vouch(e)
	if validAt == nil {
		return
	}
	at := key.address()
	b := c.encode(at, e, validAt)
	c.eachTier(func(tier Tier) { tier.Set(at, b, ttl) })
}

func (c *Cache) unshare(key Key) {
	at := key.address()
	c.eachTier(func(tier Tier) { tier.Delete(at) })
}

func (c *Cache) eachTier(visit func(Tier)) {
	for _, fleet := range c.fleets {
		visit(fleet)
	}
	for _, tier := range c.tiers {
		visit(tier)
	}
}
