package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// slowDelay is what each statement takes longer while the database is [Slow].
const slowDelay = 500 * time.Millisecond

// ErrFailing is the error of every statement while the database is [Failing].
var ErrFailing = errors.New("catalog: the database is failing")

// Health is a simulated condition of the database, as one process sees it.
type Health int32

// The conditions.
const (
	Healthy Health = iota
	Slow           // each statement takes half a second longer
	Failing        // each statement fails at once
)

var healthNames = []string{"healthy", "slow", "failing"}

// MarshalText returns "healthy", "slow" or "failing".
func (h Health) MarshalText() ([]byte, error) { return []byte(healthNames[h]), nil }

// UnmarshalText accepts a condition's name.
func (h *Health) UnmarshalText(text []byte) error {
	i := slices.Index(healthNames, string(text))
	if i < 0 {
		return fmt.Errorf("the database's health is %.20q: want healthy, slow or failing", text)
	}
	*h = Health(i)
	return nil
}

// SetHealth changes the condition for all later statements.
func (c *Catalog) SetHealth(h Health) { c.health.Store(int32(h)) }

// begin counts a statement, and subjects it to the condition.
func (c *Catalog) begin(ctx context.Context) error {
	c.queries.Add(1)
	switch Health(c.health.Load()) {
	case Failing:
		return ErrFailing
	case Slow:
		select {
		case <-time.After(slowDelay):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
