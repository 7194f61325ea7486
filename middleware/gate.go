package middleware

import (
	"net/http"
	"sync"
)

// A gate is a piece that lets a request through or refuses it. Its admit returns
// the request to pass on, or nil after recording a refusal on the exchange.
type gate struct {
	admit func(*exchange, *http.Request) *http.Request
	next  http.Handler
	// fallback gives a Degrade piece's handler for a request.
	fallback func() http.Handler
}

func gated(admit func(*exchange, *http.Request) *http.Request) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler { return &gate{admit: admit, next: next} }
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if x := exchangeBehind(w); x != nil && x.Status() == 0 && x.outcome.Source != FromFallback {
		if r = g.admit(x, r); r != nil {
			g.next.ServeHTTP(w, r)
		}
		return
	}
	x, _ := exchanges.Get().(*exchange)
	x.open(w, r)
	setback := x.run(g, r)
	if setback == NoReason && x.derived == nil && !x.Holding() {
		// Nothing was held or handed out, so nothing can still refer to x.
		x.request, x.failed, x.breakerPermits.all = nil, false, nil
		x.Reset(nil, nil)
		exchanges.Put(x)
		return
	}
	x.conclude(setback)
}

func (x *exchange) refuse(why Reason) *http.Request {
	x.refusal = why
	return nil
}
