package redisstore

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// The first byte of a message gives its kind. Messages may be lost, so all but
// newsChanged only hasten what a poll would find.
const (
	newsAppended = 'a'
	newsChanged  = 'c' // The sender's token and the subjects follow.
	newsJoined   = 'j'
	newsLeft     = 'l' // The instance follows.
	newsReleased = 'r' // The lease's token follows.
	newsSetting  = 's'
)

func (s *Store) hear(kind byte, rest string) {
	switch kind {
	case newsAppended:
		s.guard.catchUp.ring()
	case newsChanged:
		s.changes.hear([]byte(rest))
	case newsJoined, newsLeft:
		s.roster.hear(rest)
		s.guard.catchUp.ring()
	case newsReleased:
		s.leases.wake(rest)
	case newsSetting:
		s.settings.due.ring()
	}
}

// news is the subscription to the fleet's channel.
type news struct {
	guard     *guard
	channel   string
	hear      func(kind byte, rest string)
	listening atomic.Bool
}

// listen receives messages until the subscription breaks or its node goes down.
func (w *news) listen(context.Context) {
	n, err := w.guard.anyNode(w.channel)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(n.whileUp())
	defer cancel()
	subscription := n.client().Subscribe(ctx, w.channel)
	w.guard.crew.spawn(func() {
		<-ctx.Done()
		_ = subscription.Close() // It only ends the read below.
	})
	defer w.listening.Store(false)
	w.receive(ctx, subscription)
}

// receive pings a quiet connection, since a frozen one raises no error.
func (w *news) receive(ctx context.Context, subscription *redis.PubSub) {
	for pinged := false; ctx.Err() == nil; {
		event, err := subscription.ReceiveTimeout(ctx, w.guard.patience)
		switch {
		case err == nil:
			pinged = false
			w.dispatch(event)
		case redis.IsPermissionError(err):
			// Asking again at once would only fill the server's ACL log.
		case errors.Is(err, os.ErrDeadlineExceeded) && !pinged && w.listening.Load() && subscription.Ping(ctx) == nil:
			pinged = true
		default:
			return
		}
	}
}

func (w *news) dispatch(event any) {
	switch event := event.(type) {
	case *redis.Subscription:
		w.listening.Store(true)
		// Look for whatever was missed.
		w.hear(newsJoined, "")
		w.hear(newsSetting, "")
	case *redis.Message:
		if event.Payload != "" {
			w.hear(event.Payload[0], event.Payload[1:])
		}
	}
}
