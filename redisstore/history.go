package redisstore

import (
	"slices"
	"time"

	"github.com/snowshed/snowshed/internal/ledger"
)

const (
	maxTailRecords = 256
	maxTailWeight  = 4096
)

// A history is what one instance has read of the log, across epochs. It tells
// the follower of each purge once, and keeps the ledger of the present log.
type history struct {
	self     string
	audience *audience

	// A pass is one reading of the log from its start. These describe the present one.
	pass   int
	ledger *ledger.Ledger
	last   recordID
	epoch  uint64
	// checkedIn holds the instances that have checked in to epoch.
	checkedIn map[string]bool

	// young and old give the latest pass that met a nonce or an epoch.
	young, old map[uint64]int
	tail       []memory
	tailWeight int
	// cleanAt is a moment when the follower held no entry. Earlier purges cannot concern it.
	cleanAt time.Time
}

func newHistory(self string, a *audience) *history {
	h := &history{self: self, audience: a, young: make(map[uint64]int), cleanAt: time.Now()}
	h.restart()
	return h
}

// restart begins a new pass.
func (h *history) restart() {
	h.pass++
	h.ledger, h.last, h.epoch, h.checkedIn = new(ledger.Ledger), recordID{}, 0, make(map[string]bool)
}

func (h *history) metIn(nonce uint64) (pass int) { return max(h.young[nonce], h.old[nonce]) }

func (h *history) knows(nonce uint64) bool { return h.metIn(nonce) > 0 }

func (h *history) meet(nonce uint64) {
	if len(h.young) > maxLogRecords+maxTailRecords {
		h.young, h.old = make(map[uint64]int), h.young
	}
	h.young[nonce] = h.pass
}

func (h *history) read(r record) {
	known := h.knows(r.id.nonce)
	if r.id.seq != h.last.seq+1 {
		h.skipTo(r, known)
	}
	if r.epoch != h.epoch {
		clear(h.checkedIn)
	}
	for _, p := range r.Purges {
		h.apply(p, r.id.seq, !known && r.Author != h.self)
	}
	if r.CheckIn != nil {
		h.checkedIn[r.Author] = true
		h.merge(r.CheckIn.Tail, r.id.seq)
	}
	if !known {
		h.remember(memory{Nonce: r.id.nonce, Purges: r.Purges, Opaque: r.CheckIn != nil && len(r.CheckIn.Tail) > 0})
	}
	h.meet(r.id.nonce)
	h.meet(r.epoch)
	h.last, h.epoch = r.id, r.epoch
}

// skipTo accounts for records before r that have been trimmed.
func (h *history) skipTo(r record, known bool) {
	h.ledger.Forget(r.id.seq - 1)
	if !known {
		h.purgeEverything()
		h.tail, h.tailWeight = []memory{{Nonce: r.id.nonce, Horizon: true, readAt: time.Now()}}, 0
	}
}

func (h *history) apply(p ledger.Purge, seq uint64, tell bool) {
	h.ledger.Record(p, seq)
	if tell {
		h.audience.purged(p)
	}
}

func (h *history) purgeEverything() {
	h.cleanAt = time.Now()
	h.audience.purged(purgeOfEverything(false))
}

// merge applies what a check-in at seq has and this log lacks. The ledger needs
// all of it, even what the follower has heard, because it began afresh.
func (h *history) merge(tail []memory, seq uint64) {
	// To have met one record of a tail is to have dealt with all before it.
	inLedger := slices.ContainsFunc(tail, func(m memory) bool { return h.metIn(m.Nonce) == h.pass })
	heard := slices.ContainsFunc(tail, func(m memory) bool { return h.knows(m.Nonce) })
	for _, m := range tail {
		if h.metIn(m.Nonce) == h.pass {
			continue
		}
		news := !h.knows(m.Nonce) && m.Age <= time.Since(h.cleanAt)
		if m.Opaque || m.Horizon && !inLedger {
			h.ledger.Forget(seq)
		}
		if news && (m.Opaque || m.Horizon && !heard) {
			h.purgeEverything()
		}
		for _, p := range m.Purges {
			h.apply(p, seq, news)
		}
	}
	for _, m := range tail {
		h.meet(m.Nonce)
	}
}

func (h *history) remember(m memory) {
	m.readAt = time.Now()
	h.tail, h.tailWeight = append(h.tail, m), h.tailWeight+weigh(m.Purges...)
	for len(h.tail) > maxTailRecords || h.tailWeight > maxTailWeight {
		h.tailWeight -= weigh(h.tail[0].Purges...)
		if len(h.tail) == 1 {
			h.tail[0].Purges, h.tail[0].Opaque = nil, true
		} else {
			h.tail[0] = memory{}
			h.tail = h.tail[1:]
		}
		h.tail[0].Horizon = true
	}
}

func (h *history) checkIn() body {
	tail := slices.Clone(h.tail)
	for i := range tail {
		tail[i].Age = time.Since(tail[i].readAt)
	}
	return body{Author: h.self, CheckIn: &checkIn{Tail: tail}}
}
