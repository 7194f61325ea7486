package redisstore

import (
	"context"
	"sync"
	"time"
)

// A bell wakes one goroutine. Rings that it has not yet heard count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// wait reports false if ctx ends first.
func (b bell) wait(ctx context.Context) bool {
	select {
	case <-b:
		return true
	case <-ctx.Done():
		return false
	}
}

// A crew is the goroutines of a Store.
type crew struct {
	ctx    context.Context //nolint:containedctx // It is the Store's lifetime.
	cancel context.CancelFunc

	mu      sync.Mutex
	running int
	idle    bell
}

func newCrew() *crew {
	ctx, cancel := context.WithCancel(context.Background())
	return &crew{ctx: ctx, cancel: cancel, idle: newBell()}
}

// spawn runs work, which must end with the crew's context.
func (c *crew) spawn(work func()) {
	c.add(1)
	go func() {
		defer c.idle.ring()
		defer c.add(-1)
		work()
	}()
}

func (c *crew) add(n int) (running int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running += n
	return c.running
}

// every runs work now, at each interval, and whenever early rings.
func (c *crew) every(interval time.Duration, early bell, work func(context.Context)) {
	c.spawn(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for c.ctx.Err() == nil {
			work(c.ctx)
			select {
			case <-ticker.C:
			case <-early:
			case <-c.ctx.Done():
			}
		}
	})
}

// dismiss ends the crew. It waits no longer than grace, because go-redis cannot
// be made to abandon a read.
func (c *crew) dismiss(grace time.Duration) {
	c.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	for c.add(0) > 0 {
		if !c.idle.wait(ctx) {
			return
		}
	}
}
