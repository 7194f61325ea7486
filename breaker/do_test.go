package breaker_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/snowshed/snowshed/breaker"
)

var errDown = errors.New("connection refused")

func TestDoCountsOnlyTheOriginsFailures(t *testing.T) {
	hang := func(ctx context.Context, _ func()) error { <-ctx.Done(); return ctx.Err() }
	for name, tc := range map[string]struct {
		call func(ctx context.Context, leave func()) error
		want breaker.State
	}{
		"success":         {func(context.Context, func()) error { return nil }, breaker.Closed},
		"error":           {func(context.Context, func()) error { return errDown }, breaker.Open},
		"deadline":        {hang, breaker.Open},
		"caller leaves":   {func(_ context.Context, leave func()) error { leave(); return errDown }, breaker.Closed},
		"another breaker": {func(context.Context, func()) error { return breaker.ErrOpen }, breaker.Closed},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, breaker.Config{Failures: 1}, func(r rig) {
				ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
				defer cancel()
				var returned error
				err := r.Do(ctx, func(ctx context.Context) error {
					returned = tc.call(ctx, cancel)
					return returned
				})
				if !errors.Is(err, returned) {
					r.t.Errorf("Do returned %v, want %v", err, returned)
				}
				r.want(tc.want)
			})
		})
	}
}

func TestDoCountsAPanicAndLetsItRise(t *testing.T) {
	b := mustNew(t, breaker.Config{Failures: 1})
	defer func() {
		if p := recover(); p != "boom" || b.State() != breaker.Open {
			t.Errorf("recovered %v while %v", p, b.State())
		}
	}()
	_ = b.Do(t.Context(), func(context.Context) error { panic("boom") })
}

func TestDoDoesNotBlameTheOriginForADeadlineAlreadyPassed(t *testing.T) {
	b := mustNew(t, breaker.Config{Failures: 1})
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	err := b.Do(ctx, func(context.Context) error { return errDown })
	if !errors.Is(err, context.DeadlineExceeded) || b.State() != breaker.Closed {
		t.Errorf("Do returned %v while %v", err, b.State())
	}
}

func TestProbeIsNotRefusedByItsOwnBreaker(t *testing.T) {
	scenario(t, breaker.Config{}, func(r rig) {
		other := mustNew(r.t, breaker.Config{})
		r.trip()
		time.Sleep(openFor)
		err := r.Do(r.t.Context(), func(ctx context.Context) error {
			if other.Entered(ctx) {
				r.t.Error("another breaker counts as entered")
			}
			return r.Do(ctx, func(context.Context) error { return nil })
		})
		if err != nil {
			r.t.Error(err)
		}
		r.want(breaker.Closed)
	})
}
