package cache

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/ledger"
)

// purgeState numbers the purges that this instance has made or heard of. Local
// entries are judged by these numbers alone, so they outlive any fault of Redis.
type purgeState struct {
	// epoch names this numbering in the positions of stored entries.
	epoch  uint64
	latest atomic.Uint64
	ledger ledger.Ledger

	// publishing is held while a purge is in the logs' queues but not yet in the
	// ledger. No entry may cross between the two in that gap.
	publishing sync.RWMutex

	mu sync.Mutex
	// recent spots most purges that arrive through a second log. One that slips
	// through costs a needless miss.
	recent [1024]uint64
}

func (s *purgeState) apply(p ledger.Purge) {
	s.mu.Lock()
	defer s.mu.Unlock()
	slot := &s.recent[p.ID%uint64(len(s.recent))]
	if p.ID != 0 && *slot == p.ID {
		return
	}
	*slot = p.ID
	s.ledger.Record(p, s.latest.Load()+1)
	s.latest.Add(1)
}

// survives reports whether no hard purge has named e since its fill began.
func (c *Cache) survives(e *Entry) bool {
	latest, judged := c.purges.latest.Load(), e.judged.Load()
	return judged == latest || c.rejudge(e, judged, latest)
}

func (c *Cache) rejudge(e *Entry, judged, latest uint64) bool {
	if !e.accept(c.purges.ledger.Judge(judged, e.labels)) {
		return false
	}
	e.judged.Store(latest)
	return true
}

// accept applies a verdict to the entry, and reports whether it may still serve.
func (e *Entry) accept(verdict ledger.Verdict) bool {
	if verdict == ledger.Stale {
		e.softened.Store(true)
	}
	return verdict <= ledger.Stale
}

// vouch returns the positions, this instance's first, up to which no purge names
// e. It returns nil if one does.
func (c *Cache) vouch(e *Entry) []ledger.Position {
	c.purges.publishing.RLock()
	defer c.purges.publishing.RUnlock()
	positions := make([]ledger.Position, 1, 1+len(c.fleets))
	for _, fleet := range c.fleets {
		if position := fleet.Position(); position.Epoch != 0 {
			positions = append(positions, position)
		}
	}
	// The logs are read first: whatever they had passed is in the ledger by now.
	positions[0] = ledger.Position{Epoch: c.purges.epoch, Seq: c.purges.latest.Load()}
	if !c.survives(e) || e.softened.Load() {
		return nil
	}
	return positions
}

// admit reports whether an entry from another tier has survived every purge since
// the positions at which it was vouched for.
func (c *Cache) admit(e *Entry, validAt []ledger.Position) bool {
	c.purges.publishing.RLock()
	defer c.purges.publishing.RUnlock()
	// Read before the verdict, so that a purge which lands after it is not skipped.
	e.judged.Store(c.purges.latest.Load())
	if own := positionIn(validAt, c.purges.epoch); own.Epoch != 0 {
		if verdict := c.purges.ledger.Judge(own.Seq, e.labels); verdict != ledger.Unknown {
			return e.accept(verdict)
		}
	}
	return e.accept(c.fleetVerdict(e, validAt))
}

// fleetVerdict needs one log to know the entry's history, and none to object.
func (c *Cache) fleetVerdict(e *Entry, validAt []ledger.Position) ledger.Verdict {
	worst, known := ledger.Valid, false
	for _, fleet := range c.fleets {
		if verdict := fleet.Judge(positionIn(validAt, fleet.Position().Epoch), e.labels); verdict != ledger.Unknown {
			worst, known = max(worst, verdict), true
		}
	}
	if !known {
		return ledger.Unknown
	}
	return worst
}

func positionIn(positions []ledger.Position, epoch uint64) ledger.Position {
	for _, position := range positions {
		if position.Epoch == epoch {
			return position
		}
	}
	return ledger.Position{}
}

// silence returns for how long other instances' purges may have gone unheard.
func (c *Cache) silence() time.Duration {
	if len(c.fleets) == 0 {
		return 0
	}
	shortest := expiry.Forever
	for _, fleet := range c.fleets {
		shortest = min(shortest, fleet.Silence())
	}
	return shortest
}
