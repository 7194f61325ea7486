package middleware

import (
	"sync/atomic"
	"unsafe"
)

// Stats counts the outcomes of one route. The zero Stats is ready for concurrent
// use, and a nil one counts nothing.
type Stats struct {
	// Local hits are spread over cache lines, so that cores don't contend for one.
	hits [16]struct {
		n atomic.Uint64
		_ [56]byte
	}
	outcomes         [numSources][numReasons]atomic.Uint64
	replays, flagged atomic.Uint64
}

// A Count is how many requests had one outcome.
type Count struct {
	Source   Source `json:"source"`
	Reason   Reason `json:"reason,omitzero"`
	Requests uint64 `json:"requests"`
}

// Counts returns every outcome that clients have had.
func (s *Stats) Counts() []Count {
	var counts []Count
	for source := range numSources {
		for reason := range numReasons {
			n := s.outcomes[source][reason].Load()
			if source == FromLocal && reason == NoReason {
				n = s.localHits()
			}
			if n > 0 {
				counts = append(counts, Count{Source: source, Reason: reason, Requests: n})
			}
		}
	}
	return counts
}

// Replays returns how many refreshes and warm-up requests the handler has answered.
func (s *Stats) Replays() uint64 { return s.replays.Load() }

// OverLimit returns how many requests a log-only rate limit would have refused.
func (s *Stats) OverLimit() uint64 { return s.flagged.Load() }

func (s *Stats) localHits() (n uint64) {
	for i := range s.hits {
		n += s.hits[i].n.Load()
	}
	return n
}

func (s *Stats) count(o Outcome, replay bool) {
	switch {
	case s == nil:
	case replay:
		if o.Source == FromOrigin {
			s.replays.Add(1)
		}
	case o.Source == FromLocal:
		// A stack address tells goroutines apart at no cost.
		stack := uint32(uintptr(unsafe.Pointer(&o)) >> 11)
		s.hits[stack*0x9E3779B1>>28].n.Add(1)
	default:
		s.outcomes[o.Source][o.Reason].Add(1)
	}
}

func (s *Stats) overLimit() {
	if s != nil {
		s.flagged.Add(1)
	}
}
