package middleware

import (
	"bufio"
	"net"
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
	lent := &loan{x}
	if setback := x.run(g, lent, r); setback != NoReason || x.derived != nil || x.Holding() {
		x.conclude(setback)
		return
	}
	// Nothing was held, and only the loan was handed out.
	lent.ResponseWriter = w
	x.request, x.failed, x.breakerPermits.all = nil, false, nil
	x.Reset(nil, nil)
	exchanges.Put(x)
}

// A loan stands for an exchange that may be reused, and afterwards for its client. Some
// routers, such as echo, keep a handler's writer and write its error there after we return.
type loan struct{ http.ResponseWriter }

func (l *loan) Unwrap() http.ResponseWriter { return l.ResponseWriter }
func (l *loan) Flush()                      { _ = l.FlushError() }
func (l *loan) FlushError() error           { return http.NewResponseController(l.ResponseWriter).Flush() }

func (l *loan) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(l.ResponseWriter).Hijack()
}

func (x *exchange) refuse(why Reason) *http.Request {
	x.refusal = why
	return nil
}
