package middleware

import (
	"net/http"
	"time"

	"github.com/snowshed/snowshed/budget"
)

// BudgetOptions say how a route draws on a budget.
type BudgetOptions struct {
	// Route tells this route's calls from those of others that share the budget, so
	// that none holds it all and their latencies are not mixed.
	Route string
	// Critical puts the route's requests first in the queue.
	Critical bool
}

// Budget returns a piece that runs the handler only with a slot of b, and refuses
// the request otherwise. No slot is held while a client uploads or reads slowly, nor
// once a response has become a stream.
func Budget(b *budget.Budget, options BudgetOptions) func(http.Handler) http.Handler {
	return BudgetFunc(func(*http.Request) *budget.Budget { return b }, options)
}

// BudgetFunc is like [Budget], but asks choose for each request's budget, such as
// that of its shard. A nil budget admits the request.
func BudgetFunc(choose func(*http.Request) *budget.Budget, options BudgetOptions) func(http.Handler) http.Handler {
	return gated(func(x *exchange, r *http.Request) *http.Request {
		b := choose(r)
		if b == nil || b.Entered(r.Context()) {
			return r
		}
		permit := x.acquire(b, r, options)
		if permit == nil {
			return x.refuse(ReasonBudget)
		}
		x.Hold()
		r = x.watchUpload(x.derive(r))
		x.ctx.budgets.add(b)
		if x.upload != nil {
			x.upload.permits.add(permit)
		}
		return r
	})
}

func (x *exchange) acquire(b *budget.Budget, r *http.Request, options BudgetOptions) *budget.Permit {
	admission := x.admission
	admission.Route = options.Route
	switch {
	case IsReplay(r.Context()):
		admission.Priority = budget.Background
	case options.Critical:
		admission.Priority = budget.Critical
	}
	x.queued.Store(true)
	var began time.Time
	if x.timesCalls {
		began = time.Now()
	}
	permit, err := b.Acquire(r.Context(), admission)
	if err != nil {
		return nil
	}
	x.lock()
	defer x.unlock()
	x.queued.Store(false)
	x.budgetPermits.add(permit)
	for i := range x.breakerPermits.all {
		if x.timesCalls {
			x.breakerPermits.all[i].Exclude(time.Since(began))
		}
	}
	return permit
}
