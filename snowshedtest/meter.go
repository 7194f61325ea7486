package snowshedtest

import (
	"errors"
	"sync"
)

// ErrRefused is the error of an origin that has no connection left.
var ErrRefused = errors.New("snowshedtest: too many connections")

// Usage is what an origin was asked to do in some span of time.
type Usage struct {
	Calls int
	// Refused counts the calls that ended with [ErrRefused].
	Refused int
	// Peak is the most calls that were under way at once, including any about to be refused.
	Peak int
}

// A Meter counts the calls to an origin. The zero Meter is ready, and safe for concurrent use.
type Meter struct {
	mu       sync.Mutex
	inFlight int
	usage    Usage
}

// Do counts call, and returns its error.
func (m *Meter) Do(call func() error) (err error) {
	m.begin()
	defer func() { m.end(err) }()
	return call()
}

func (m *Meter) begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inFlight++
	m.usage.Calls++
	m.usage.Peak = max(m.usage.Peak, m.inFlight)
}

func (m *Meter) end(err error) {
	refused := errors.Is(err, ErrRefused)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inFlight--
	if refused {
		m.usage.Refused++
	}
}

// Take returns the usage since the last Take.
func (m *Meter) Take() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	usage := m.usage
	m.usage = Usage{Peak: m.inFlight}
	return usage
}
