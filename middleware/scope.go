package middleware

import (
	"context"

	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
)

// A scope is all that the pieces keep in a request's context. It sits under one
// key, so that a hit makes one lookup.
type scope struct {
	replay  *replay
	outcome *Outcome
	// enclosing is the exchange whose handler is making this request.
	enclosing *exchange
}

type scopeKey struct{}

var emptyScope scope

func scopeOf(ctx context.Context) *scope {
	if s, ok := ctx.Value(scopeKey{}).(*scope); ok {
		return s
	}
	return &emptyScope
}

// IsReplay reports whether ctx belongs to a refresh or a warm-up rather than to a
// client. Such a request passes through outer middleware like any other, and access
// logs and quotas may want to skip it.
func IsReplay(ctx context.Context) bool { return scopeOf(ctx).replay != nil }

// report tells the counters, the tracker and any enclosing pieces of an outcome.
func (s *scope) report(stats *Stats, o Outcome) {
	stats.count(o, s.replay != nil)
	if s != &emptyScope {
		s.tell(o)
	}
}

func (s *scope) tell(o Outcome) {
	if x := s.enclosing; x != nil {
		x.answeredWithin(o)
	} else if s.outcome != nil {
		*s.outcome = o
	}
}

// answeredWithin takes note of pieces inside the exchange's handler. What they
// cache, the exchange must not: it would miss their purges and lifetimes.
func (x *exchange) answeredWithin(o Outcome) {
	if o.Route != "" || o.Source != FromOrigin {
		inner := o
		x.inner.Store(&inner)
		cache.NoStore(&x.ctx)
	}
}

// exchangeContext is the handler's context. One value answers for everything that
// the pieces add, where a chain of them would cost a copy of the request each.
type exchangeContext struct {
	context.Context
	scope    scope
	wishes   *expiry.Collector
	breakers few[*breaker.Breaker]
	budgets  few[*budget.Budget]
}

func (c *exchangeContext) Value(key any) any {
	switch key := key.(type) {
	case scopeKey:
		return &c.scope
	case expiry.ContextKey:
		if c.wishes != nil {
			return c.wishes
		}
	case *breaker.Breaker:
		if contains(&c.breakers, key) {
			return c
		}
	case *budget.Budget:
		if contains(&c.budgets, key) {
			return c
		}
	}
	return c.Context.Value(key)
}

// Err reports our deadline as one. Deadline does not, since a stream lifts it.
func (c *exchangeContext) Err() error {
	err := c.Context.Err()
	if err != nil && context.Cause(c.Context) == context.DeadlineExceeded { //nolint:errorlint // it is never wrapped
		return context.DeadlineExceeded
	}
	return err
}
