package redisstore

import (
	"time"

	"github.com/snowshed/snowshed/internal/ledger"
)

// maxLead is how far another instance can plausibly be ahead in the log.
const maxLead = 4 * pageRecords

// A view is what the log has been found to hold. It is immutable, apart from the
// ledger, which may run ahead of it.
type view struct {
	ledger.Position
	ledger *ledger.Ledger
	// inDoubt is set while purges of an earlier epoch may still come to light.
	inDoubt bool
}

// Publish queues p until the log has it, and does not block. The channel yields
// one value: nil once p has been read back from the log, or an error that wraps
// [ErrUnreachable], in which case p stays queued.
func (s *Store) Publish(p ledger.Purge) <-chan error { return s.log.publish(p) }

// Position returns how far the follower has been told of every purge, or the
// zero Position while that is in doubt.
func (s *Store) Position() ledger.Position {
	if v := s.log.view.Load(); !v.inDoubt {
		return v.Position
	}
	return ledger.Position{}
}

// Judge gives the log's verdict on an entry that was valid at a position. It is
// never Valid for a position of another epoch, nor for an entry that a queued
// purge names. The labels must include [ledger.Everything].
func (s *Store) Judge(validAt ledger.Position, labels []ledger.Label) ledger.Verdict {
	// The queue comes first: a purge leaves it only when the ledger has it.
	atLeast := ledger.Valid
	if s.log.queue.names(labels) {
		atLeast = ledger.Unknown
	}
	v := s.log.view.Load()
	if v.Epoch == 0 || validAt.Epoch != v.Epoch || validAt.Seq > v.Seq+maxLead {
		atLeast, validAt.Seq = ledger.Unknown, 0
	}
	return max(atLeast, v.ledger.Judge(validAt.Seq, labels))
}

// Silence returns how long ago the follower was last known to be up to date.
// Until the log has been read, that is the age of the Store.
func (s *Store) Silence() time.Duration {
	return time.Since(s.log.born) - time.Duration(s.log.heardAt.Load())
}
