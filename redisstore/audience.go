package redisstore

import (
	"sync"

	"github.com/snowshed/snowshed/internal/ledger"
)

// Follow names the one follower of the log. Before it returns, the follower has
// heard the purges that the Store has read so far.
func (s *Store) Follow(f ledger.Follower) {
	for backlog := s.audience.seat(f); len(backlog) > 0; backlog = s.audience.seat(f) {
		for _, p := range backlog {
			f.Purged(p)
		}
	}
}

// An audience is the follower, or a bounded backlog until there is one.
type audience struct {
	mu       sync.Mutex
	follower ledger.Follower
	backlog  []ledger.Purge
	weight   int
}

// seat returns the backlog, or installs f if there is none.
func (a *audience) seat(f ledger.Follower) (backlog []ledger.Purge) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.backlog) == 0 {
		a.follower = f
	}
	backlog, a.backlog, a.weight = a.backlog, nil, 0
	return backlog
}

func (a *audience) purged(p ledger.Purge) {
	if f := a.followerOrKeep(p); f != nil {
		f.Purged(p)
	}
}

func (a *audience) followerOrKeep(p ledger.Purge) ledger.Follower {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.follower == nil {
		a.backlog, a.weight = append(a.backlog, p), a.weight+weigh(p)
		if a.weight > maxQueueWeight {
			a.backlog, a.weight = []ledger.Purge{purgeOfEverything(false)}, 0
		}
	}
	return a.follower
}

func (a *audience) changed(subject ledger.Label) {
	a.mu.Lock()
	f := a.follower
	a.mu.Unlock()
	if f != nil {
		f.Changed(subject)
	}
}
