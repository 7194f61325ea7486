package cache

import (
	"sync"

	"github.com/snowshed/snowshed/internal/ledger"
)

// subjectSet knows which subjects have a local entry or a fill in flight, so that
// a write to any other subject needs no purge.
type subjectSet struct {
	mu      sync.Mutex
	holders map[ledger.Label]holders
}

type holders struct {
	count int32
	// outdated means that all of them have been purged already.
	outdated bool
}

func (s *subjectSet) add(subject ledger.Label) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holders == nil {
		s.holders = make(map[ledger.Label]holders)
	}
	s.holders[subject] = holders{count: s.holders[subject].count + 1}
}

func (s *subjectSet) remove(subject ledger.Label) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.holders[subject]
	if h.count--; h.count > 0 {
		s.holders[subject] = h
	} else {
		delete(s.holders, subject)
	}
}

// outdate calls purge if subject has holders that no earlier call has purged,
// and reports whether it did. Callers take turns, so that none returns while the
// purge that covers it is still to come.
func (s *subjectSet) outdate(subject ledger.Label, purge func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.holders[subject]
	if h.count == 0 || h.outdated {
		return false
	}
	s.holders[subject] = holders{count: h.count, outdated: true}
	purge()
	return true
}
