package snowshed

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/snowshed/snowshed/admin"
)

const (
	// maxTargets is as many names as a fleet has room for.
	maxTargets = 4096
	// The low bits of a version are random, so that two instances don't write the same one.
	versionNoise = 20
)

// A book holds the latest decree for each target, known to this instance or not, and ends
// overrides when they expire.
type book struct {
	// onExpiry is given the decree that has taken an expired one's place.
	onExpiry func(*decree)

	mu      sync.Mutex
	decrees map[admin.Target]*decree
	timers  map[admin.Target]*time.Timer
	closed  bool
}

// write gives a decree of this instance's a version, and enters it. It outranks whatever this
// instance has heard, however wrong any clock is. Clocks only order the decrees of instances
// that could not hear each other.
func (b *book) write(d *decree) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	tick := time.Now().UnixMilli()
	switch earlier := b.decrees[d.Target]; {
	case b.closed:
		return errClosed
	case earlier != nil:
		tick = max(tick, earlier.version>>versionNoise+1)
	case len(b.decrees) >= maxTargets:
		return fmt.Errorf("snowshed: no room to override %q among %d other targets", d.Target, maxTargets)
	}
	d.version = tick<<versionNoise | rand.Int64N(1<<versionNoise)
	b.enter(d)
	return nil
}

// adopt enters another instance's decree, and reports false if it has been superseded.
func (b *book) adopt(d *decree) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier := b.decrees[d.Target]; b.closed || earlier != nil && earlier.version >= d.version {
		return false
	}
	b.enter(d)
	return true
}

func (b *book) enter(d *decree) {
	if b.decrees == nil {
		b.decrees, b.timers = make(map[admin.Target]*decree), make(map[admin.Target]*time.Timer)
	}
	if timer := b.timers[d.Target]; timer != nil {
		timer.Stop()
	}
	b.decrees[d.Target] = d
	switch left := time.Until(d.expires()); {
	case d.expires().IsZero():
	case left <= 0:
		b.decrees[d.Target] = d.afterExpiry()
	default:
		b.timers[d.Target] = time.AfterFunc(left, func() { b.expire(d) })
	}
}

func (b *book) expire(d *decree) {
	b.mu.Lock()
	current, after := !b.closed && b.decrees[d.Target] == d, d.afterExpiry()
	if current {
		b.decrees[d.Target] = after
	}
	b.mu.Unlock()
	if current {
		b.onExpiry(after)
	}
}

func (d *decree) afterExpiry() *decree {
	return &decree{Target: d.Target, Reason: d.Reason, Instance: d.Instance, Time: d.expires(), version: d.version, expired: true}
}

func (b *book) latest(target admin.Target) *decree {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.decrees[target]
}

// standing returns the decrees whose overrides are in force, in order of target.
func (b *book) standing() (decrees []*decree) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.decrees {
		if d.Override != nil {
			decrees = append(decrees, d)
		}
	}
	slices.SortFunc(decrees, func(x, y *decree) int {
		return cmp.Or(cmp.Compare(x.Target.Name, y.Target.Name), cmp.Compare(x.Target.Kind, y.Target.Kind))
	})
	return decrees
}

func (b *book) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, timer := range b.timers {
		timer.Stop()
	}
}
