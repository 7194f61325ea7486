package breaker

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"
)

const (
	maxSuspects     = 32
	chronicFailures = 3
)

// A subjectID is the hash of a subject, which may be long and is the client's
// to choose.
type subjectID uint64

// nobody stands for the empty subject, which is never blamed.
const nobody subjectID = 0

func (b *Breaker) identify(subject string) subjectID {
	if subject == "" {
		return nobody
	}
	return subjectID(maphash.String(b.seed, subject) | 1)
}

// A suspect is a subject whose last call failed.
type suspect struct {
	id        subjectID
	failures  int
	seen      time.Time
	alone     bool // it was failing when another subject closed the breaker
	barred    bool // and it has failed since
	nextProbe time.Time
}

func (s *suspect) chronic() bool { return s.failures >= chronicFailures }

// suspects holds at most maxSuspects, preferring those that have failed most.
type suspects []*suspect

func (ss *suspects) find(id subjectID) *suspect {
	for _, s := range *ss {
		if s.id == id {
			return s
		}
	}
	return nil
}

// blame notes a failure and returns its suspect, which is nil for nobody.
func (ss *suspects) blame(id subjectID, now time.Time) *suspect {
	if id == nobody {
		return nil
	}
	s := ss.find(id)
	if s == nil {
		s = ss.vacancy()
		*s = suspect{id: id}
	}
	s.failures++
	s.seen = now
	return s
}

func (ss *suspects) vacancy() *suspect {
	if len(*ss) == maxSuspects {
		return slices.MinFunc(*ss, func(a, b *suspect) int {
			return cmp.Or(cmp.Compare(a.failures, b.failures), a.seen.Compare(b.seen))
		})
	}
	s := new(suspect)
	*ss = append(*ss, s)
	return s
}

// forget drops a subject that has succeeded, and those last seen before cutoff.
func (ss *suspects) forget(id subjectID, cutoff time.Time) {
	*ss = slices.DeleteFunc(*ss, func(s *suspect) bool { return s.id == id || s.seen.Before(cutoff) })
}

// outlast keeps, as the breaker closes, the suspects that may be broken rather
// than victims of the outage. Each gets one more chance before it is barred.
func (ss *suspects) outlast(culprit subjectID, now time.Time) {
	*ss = slices.DeleteFunc(*ss, func(s *suspect) bool { return s.id != culprit && !s.chronic() })
	for _, s := range *ss {
		s.alone, s.barred, s.seen = true, false, now
	}
}
