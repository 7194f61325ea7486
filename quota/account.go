package quota

import (
	"math/rand/v2"
	"time"

	"github.com/ulule/limiter/v3"
)

// fleetPause is how long a client is judged locally after a failed claim.
const fleetPause = 500 * time.Millisecond

// An account is a client's standing with the fleet.
type account struct {
	// holder is new for each account, so that one made after an eviction adds
	// to the record of the one before instead of replacing it.
	holder uint64

	terms
	elsewhere elsewhere

	sent, forming *trip
}

// terms are the result of the latest claim. They end when the rate changes.
type terms struct {
	rate       *limiter.Rate
	leased     int64
	leaseUntil moment
	fullUntil  moment // the fleet has no room before this
	aloneUntil moment // the claim failed, and the next waits until this
}

// elsewhere is the last word on what the other instances have used.
type elsewhere struct {
	used       int64
	ownPart    int64 // this instance's use at the time, and its share of what was left
	until      moment
	generation int64
	lost       bool // the fleet has since forgotten it
}

func (e *elsewhere) usedAt(now moment) int64 {
	if now < e.until {
		return e.used
	}
	return 0
}

// outlives reports whether the fleet has lost requests that still count.
func (e *elsewhere) outlives(grant Grant, now moment) bool {
	return (e.lost || grant.Generation != e.generation) && grant.Others < e.usedAt(now)
}

func (c *client) openAccount(rate *limiter.Rate) *account {
	if c.account == nil {
		c.account = &account{holder: rand.Uint64(), terms: terms{rate: rate}} //nolint:gosec // unique, not secret
	}
	return c.account
}

// takeUnasked decides on a request without a claim, where that is possible.
func (c *client) takeUnasked(instances int64, now moment, rate *limiter.Rate) (verdict, bool) {
	limit := rate.Limit
	if a := c.account; a != nil {
		if a.rate != rate {
			a.terms = terms{rate: rate}
		}
		limit -= a.elsewhere.usedAt(now)
		switch {
		case a.leased > 0 && now < a.leaseUntil:
			a.leased--
			return c.admit(limit, now, rate), true
		case now < a.fullUntil:
			return c.refuse(a.fullUntil), true
		case now < a.aloneUntil:
			return c.takeAlone(instances, now, rate), true
		case a.sent != nil:
			return verdict{}, false // the claim under way would not include this request
		}
	}
	if own, _ := allowance(rate.Limit, instances); c.used < own {
		return c.admit(limit, now, rate), true
	}
	return verdict{}, false
}

// takeAlone holds the client to this instance's share, or to less while the
// others are known to have used more than theirs.
func (c *client) takeAlone(instances int64, now moment, rate *limiter.Rate) verdict {
	limit, e := share(rate.Limit, instances), &c.account.elsewhere
	if e.usedAt(now) == 0 || e.ownPart >= limit {
		return c.take(limit, now, rate)
	}
	if c.used < e.ownPart {
		return c.admit(e.ownPart, now, rate)
	}
	return c.refuse(max(c.roomBeside(e, e.ownPart, now, rate), c.dropsBelow(limit, now, rate.Period)))
}

// roomBeside returns when a client that e holds to limit may be admitted again.
func (c *client) roomBeside(e *elsewhere, limit int64, now moment, rate *limiter.Rate) moment {
	if limit <= 0 {
		return e.until
	}
	return min(c.dropsBelow(limit, now, rate.Period), e.until)
}

// claim reports the client's window and asks for need more requests.
func (c *client) claim(need, instances int64, now moment, rate *limiter.Rate) Claim {
	usage := make([]Usage, len(c.marks))
	for i, m := range c.marks {
		usage[i] = Usage{Count: m.count, For: m.at + rate.Period - now}
	}
	_, reserved := allowance(rate.Limit, instances)
	return Claim{
		Holder: c.account.holder,
		Limit:  rate.Limit - reserved,
		Period: rate.Period,
		Usage:  usage,
		Need:   need,
		Lease:  leaseSize(rate.Limit, instances),
	}
}

// accept turns the answer to a claim sent at asked into the account's terms.
// All that was granted is a lease, which the waiting requests draw on first.
func (c *client) accept(grant Grant, instances int64, asked, now moment, rate *limiter.Rate) {
	a := c.account
	a.terms = terms{rate: rate, leased: grant.Count, leaseUntil: asked + rate.Period}
	if grant.Wait > 0 {
		a.fullUntil = now + grant.Wait
	}
	if a.elsewhere.outlives(grant, now) {
		a.elsewhere.lost = true
		a.leased = min(a.leased, max(rate.Limit-a.elsewhere.used-c.used, 0))
		return
	}
	own := c.used + grant.Count
	a.elsewhere = elsewhere{
		used:       grant.Others,
		ownPart:    own + max(rate.Limit-grant.Others-own, 0)/instances,
		until:      asked + rate.Period,
		generation: grant.Generation,
	}
}

// takeGranted decides on a request that the latest claim asked for.
func (c *client) takeGranted(now moment, rate *limiter.Rate) verdict {
	a := c.account
	limit := rate.Limit - a.elsewhere.usedAt(now)
	if a.leased > 0 {
		a.leased--
		return c.admit(limit, now, rate)
	}
	if a.elsewhere.lost {
		a.fullUntil = max(a.fullUntil, c.roomBeside(&a.elsewhere, limit, now, rate))
	}
	return c.refuse(a.fullUntil)
}
