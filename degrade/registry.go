// Package degrade keeps named switches that trade a full answer for a light one.
//
// A switch guards either a route, whose fallback handler the Degrade piece of
// package middleware swaps in, or a feature, which a handler asks about with
// [Switch.Degraded].
package degrade

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"sync"
)

// validName keeps control characters out of logs, metric labels and keys.
var validName = regexp.MustCompile(`^[^\x00-\x1f\x7f]{1,128}$`)

// A Registry holds switches by name. The zero Registry is empty and ready for
// concurrent use.
type Registry struct {
	mu       sync.RWMutex
	switches map[string]*Switch
}

// Add makes a switch. Its name must be new, and of 1 to 128 printable characters.
func (reg *Registry) Add(name string, cfg Config) (*Switch, error) {
	if !validName.MatchString(name) {
		return nil, fmt.Errorf("degrade: name is %q: want 1 to 128 printable characters", name)
	}
	s, err := newSwitch(name, cfg)
	if err != nil {
		return nil, err
	}
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if reg.switches[name] != nil {
		return nil, fmt.Errorf("degrade: name %q is taken", name)
	}
	if reg.switches == nil {
		reg.switches = make(map[string]*Switch)
	}
	reg.switches[name] = s
	return s, nil
}

// Get returns the switch of that name, or nil.
func (reg *Registry) Get(name string) *Switch {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	return reg.switches[name]
}

// All returns the switches in order of name.
func (reg *Registry) All() []*Switch {
	reg.mu.RLock()
	defer reg.mu.RUnlock()
	return slices.SortedFunc(maps.Values(reg.switches), func(a, b *Switch) int { return cmp.Compare(a.name, b.name) })
}

// Degraded is [Switch.Degraded] by name. It is false for an unknown name.
func (reg *Registry) Degraded(r *http.Request, name string) bool {
	s := reg.Get(name)
	return s != nil && s.Degraded(r)
}
