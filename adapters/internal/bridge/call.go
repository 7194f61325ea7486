package bridge

import (
	"net/http"
	"sync/atomic"
)

// A Call is one request's way through a [Chain], and the writer that the middleware gets.
// That way the router's context travels at no cost to a hit. Each adapter has its own kind,
// which embeds a [Carrier].
type Call interface {
	http.ResponseWriter
	// SetPathValues copies the route's parameters to r.
	SetPathValues(r *http.Request)
	// Next runs the rest of the router's chain with w and r in place of its own.
	Next(w *Writer, r *http.Request)

	carrier() *Carrier
}

// A Carrier is the part of a [Call] that all routers share. Set its ResponseWriter to the router's.
type Carrier struct {
	passThrough
	hasPathValues bool
	exposed       bool
	entered       atomic.Bool
	// returned is closed when next has. It is nil unless the middleware is foreign.
	returned chan struct{}
}

func (c *Carrier) carrier() *Carrier { return c } //nolint:unused // the adapters embed it

// callKey finds a Call behind middleware whose writer does not unwrap.
type callKey struct{}

func find[C Call](w http.ResponseWriter, r *http.Request) (C, bool) {
	for {
		switch wrapper := w.(type) {
		case C:
			return wrapper, true
		case interface{ Unwrap() http.ResponseWriter }:
			w = wrapper.Unwrap()
		default:
			call, ok := r.Context().Value(callKey{}).(C)
			return call, ok
		}
	}
}
