package redisstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// shortcutAfter is how many quick lone reads in a row open the shortcut.
	shortcutAfter    = 32
	maxShortcutBytes = 64 << 10
)

// A shortcut lets a lone reader of a quick Redis use the socket itself, since
// handing over to a lane and back would add half again to its time. It gets one
// tick. After that it goes through the lane, which alone judges the node.
type shortcut struct {
	// client has socket timeouts of one tick. It is nil if they cannot be set.
	client  atomic.Pointer[redis.Client]
	readers atomic.Int32
	streak  atomic.Int32
}

// read runs a command that is safe to repeat, and whose reply has about that many bytes.
func (n *node) read(ctx context.Context, bytes int, cmd redis.Cmder) error {
	s := &n.shortcut
	defer s.readers.Add(-1)
	if s.readers.Add(1) > 1 || bytes > maxShortcutBytes {
		s.reset()
		return n.calls.runSized(ctx, bytes, cmd)
	}
	tick := n.guard.watchdog.interval
	if s.streak.Load() >= shortcutAfter && n.isUp() && s.try(ctx, tick, cmd) {
		return nil
	}
	begin := time.Now()
	err := n.calls.runSized(ctx, bytes, cmd)
	if err == nil && time.Since(begin) < tick/4 {
		s.streak.Store(min(s.streak.Load()+1, shortcutAfter))
	} else {
		s.reset()
	}
	return err
}

func (s *shortcut) reset() {
	if s.streak.Load() != 0 {
		s.streak.Store(0)
	}
}

func (s *shortcut) try(ctx context.Context, tick time.Duration, cmd redis.Cmder) bool {
	client := s.client.Load()
	if client == nil {
		return false
	}
	// The socket's timeouts do not cover dialling.
	ctx, cancel := context.WithTimeout(ctx, tick)
	defer cancel()
	if client.Process(ctx, sendOnce{cmd}) != nil {
		s.reset()
		return false
	}
	return true
}
