package budget_test

import (
	"testing"

	"github.com/snowshed/snowshed/budget"
)

func BenchmarkAdmit(b *testing.B) {
	limit := newBudget(b, budget.Config{})
	b.ReportAllocs()
	for b.Loop() {
		_ = call(limit, budget.Request{Route: "a"}, 0)
	}
}

func BenchmarkRefuse(b *testing.B) {
	limit := newBudget(b, budget.Config{MaxInFlight: 4})
	hold(limit, budget.Request{Route: "a"})
	b.ReportAllocs()
	for b.Loop() {
		_ = call(limit, budget.Request{Route: "a", NoWait: true}, 0)
	}
}
