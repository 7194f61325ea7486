package redisstore

import (
	"context"
	"fmt"
	"time"
)

const (
	// deliveryGrace outlasts the second that go-redis may wait before it dials again.
	deliveryGrace = 1500 * time.Millisecond
	deliveryPoll  = 10 * time.Millisecond
	// closeGrace bounds the last writes, and then the wait for goroutines.
	closeGrace = 250 * time.Millisecond
)

// Close sends what is queued, leaves the roster and ends the Store's goroutines.
// It takes half a second at most, and up to 1.5 s more while Redis has yet to take
// a purge or a setting of this instance's. If any remain, they are lost: Close logs
// a warning, and returns an error that counts them and wraps [ErrUnreachable].
//
// A goroutine that is reading from a frozen Redis ends about a second later.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.awaitDelivery()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	s.changes.flush(ctx)
	s.roster.leave(ctx)
	s.guard.flush(ctx)
	purges, settings := s.undelivered()
	s.crew.dismiss(closeGrace)
	s.log.queue.close()
	if purges+settings == 0 {
		return nil
	}
	s.guard.health.logger.Warn("snowshed: closed with changes that other instances may never get", "purges", purges, "settings", settings)
	return fmt.Errorf("%w: closed with changes undelivered (purges: %d, settings: %d)", ErrUnreachable, purges, settings)
}

// awaitDelivery hurries the crew, which does the retrying.
func (s *Store) awaitDelivery() {
	for deadline := time.Now().Add(deliveryGrace); time.Now().Before(deadline); time.Sleep(deliveryPoll) {
		if purges, settings := s.undelivered(); purges+settings == 0 {
			return
		}
		s.changes.due.ring()
		s.guard.catchUp.ring()
		s.settings.due.ring()
	}
}

// undelivered counts an outdated subject as a purge, and before the queue that it moves to.
func (s *Store) undelivered() (purges, settings int) {
	return s.changes.countUnasked() + s.log.queue.len(), s.settings.countUnsent()
}
