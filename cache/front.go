package cache

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

// bytesPerFrontSlot keeps the front to a 256th of the local tier's size.
const bytesPerFrontSlot = 2048

// A front points straight at entries that have been read lately, which saves a hit two of
// the three memory stalls of a lookup in otter. It holds nothing that otter doesn't.
type front struct {
	seed  maphash.Seed
	slots []atomic.Pointer[Entry]
}

func newFront(tierSize uint64) front {
	return front{seed: maphash.MakeSeed(), slots: make([]atomic.Pointer[Entry], 1<<(bits.Len64(tierSize/bytesPerFrontSlot)-1))}
}

func (f *front) slot(name string) *atomic.Pointer[Entry] {
	return &f.slots[maphash.String(f.seed, name)&uint64(len(f.slots)-1)]
}

func (f *front) get(name string) *Entry {
	if e := f.slot(name).Load(); e != nil && e.name == name && !e.evicted.Load() {
		return e
	}
	return nil
}

func (f *front) add(e *Entry) {
	slot := f.slot(e.name)
	if slot.Load() == e {
		return
	}
	// An eviction that has passed already can't clear the slot.
	if slot.Store(e); e.evicted.Load() {
		slot.CompareAndSwap(e, nil)
	}
}

func (f *front) remove(e *Entry) {
	e.evicted.Store(true)
	f.slot(e.name).CompareAndSwap(e, nil)
}
