package ledger

import "sync"

// generationSize is how many distinct labels a Ledger remembers at the least.
// It remembers twice as many at the most.
const generationSize = 1 << 16

// A Ledger holds the latest purge of each label, by sequence number, in bounded
// memory. The zero Ledger is empty and ready for concurrent use.
type Ledger struct {
	mu         sync.RWMutex
	young, old generation
	// floor is the latest sequence number whose purge may have been forgotten.
	floor uint64
}

type generation struct {
	marks  map[Label]mark
	latest uint64
}

type mark struct{ hard, soft uint64 }

// Record notes that p took place at seq. Sequence numbers start at 1 and never fall.
func (l *Ledger) Record(p Purge, seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, label := range p.Labels {
		if len(l.young.marks) >= generationSize {
			l.floor = max(l.floor, l.old.latest)
			l.old, l.young = l.young, generation{}
		}
		l.young.record(label, seq, p.Soft)
	}
}

func (g *generation) record(label Label, seq uint64, soft bool) {
	if g.marks == nil {
		g.marks = make(map[Label]mark)
	}
	m := g.marks[label]
	if soft {
		m.soft = seq
	} else {
		m.hard = seq
	}
	g.marks[label], g.latest = m, seq
}

// Forget notes that purges up to seq may be missing from the ledger.
func (l *Ledger) Forget(seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.floor = max(l.floor, seq)
}

// Judge gives the verdict on an entry that was valid at seq. The labels must
// include [Everything].
func (l *Ledger) Judge(seq uint64, labels []Label) Verdict {
	l.mu.RLock()
	defer l.mu.RUnlock()
	verdict := Valid
	if seq < l.floor {
		verdict = Unknown
	}
	for _, label := range labels {
		young, old := l.young.marks[label], l.old.marks[label]
		if max(young.hard, old.hard) > seq {
			return Purged
		}
		if max(young.soft, old.soft) > seq {
			verdict = max(verdict, Stale)
		}
	}
	return verdict
}
