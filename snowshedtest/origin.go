package snowshedtest

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// errorLatency is the round trip that it takes to hear of a refusal or a failure.
const errorLatency = 500 * time.Microsecond

var errFailed = errors.New("snowshedtest: the origin failed")

// A Model says how an [Origin] answers. The zero Model answers every call at once.
type Model struct {
	// Latency is the median time of a call when the origin has room. Zero means no time at all.
	Latency time.Duration
	// Capacity is how many calls it works on at once. More share its time, and past twice as many it
	// thrashes: with n under way a call takes Latency × max(1, n/Capacity) × (1 + max(0, n/Capacity − 2)/5).
	// Zero means no limit.
	Capacity int
	// Connections is the number of calls at once past which it refuses. Zero means that it never does.
	Connections int
	// Tail is the standard deviation of the logarithm of a call's time. At 1, one call in a hundred
	// takes ten times the median. Zero means that times don't vary.
	Tail float64
	// Failures is the part of the calls that fail whatever the load. At 1 the origin is down. Zero means none.
	Failures float64
	// Hung makes calls wait until their context ends. False lets them finish.
	Hung bool
}

// Database returns a model that answers in 20 ms, manages 1,000 calls a second at best, and has
// MySQL's default of 151 connections.
func Database() Model { return Model{Latency: 20 * time.Millisecond, Capacity: 20, Connections: 151} }

func (m Model) slowdown(calls int) float64 {
	if m.Capacity <= 0 {
		return 1
	}
	load := float64(calls) / float64(m.Capacity)
	return max(1, load) * (1 + max(0, load-2)/5)
}

// An Origin stands in for a database. It is safe for concurrent use.
type Origin struct {
	// Meter counts its calls.
	Meter Meter

	mu        sync.Mutex
	model     Model
	random    *rand.Rand
	connected int
}

// NewOrigin returns an origin that follows a model.
func NewOrigin(m Model) *Origin { return &Origin{model: m, random: seeded(rand.Uint64())} }

// Set changes the model for the calls that begin from now on.
func (o *Origin) Set(m Model) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.model = m
}

// Call makes one call. Like a query that has been sent, it takes its time even if ctx ends.
func (o *Origin) Call(ctx context.Context) error {
	return o.Meter.Do(func() error {
		takes, hung, err := o.connect()
		if err != nil {
			time.Sleep(errorLatency)
			return err
		}
		defer o.disconnect()
		if hung {
			<-ctx.Done()
			return ctx.Err()
		}
		time.Sleep(takes)
		return nil
	})
}

// ServeHTTP makes one call, and answers with the request's path or with status 500.
func (o *Origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := o.Call(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	io.WriteString(w, r.URL.Path)
}

func (o *Origin) connect() (takes time.Duration, hung bool, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	m := o.model
	switch {
	case m.Connections > 0 && o.connected >= m.Connections:
		return 0, false, ErrRefused
	case o.random.Float64() < m.Failures:
		return 0, false, errFailed
	}
	o.connected++
	return time.Duration(float64(m.Latency) * m.slowdown(o.connected) * math.Exp(m.Tail*o.random.NormFloat64())), m.Hung, nil
}

func (o *Origin) disconnect() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.connected--
}
