package redisstore

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/internal/ledger"
)

const (
	maxSubjects = 1 << 14
	// hintSpacing lets hints gather, so that a flood of writes makes few messages.
	hintSpacing = 5 * time.Millisecond
)

// Outdate ends the entries for subject in Redis, and reports whether there were
// any. If so, the caller must publish a purge. If not, the other instances hear
// of the change outside the log. While Redis is away it returns false, and does
// all of this once Redis is back.
func (s *Store) Outdate(ctx context.Context, subject ledger.Label) bool {
	marker := s.keys.marker(uint64(subject))
	del := newDelete(marker)
	// The write has happened, even if its client has left.
	ctx = context.WithoutCancel(ctx)
	n, err := s.guard.awaitNode(ctx, marker)
	if err == nil {
		err = n.laneFor(uint64(subject)).run(ctx, del)
	}
	if err != nil {
		s.changes.postpone(subject, mayHaveRun(err))
		return false
	}
	if del.Val() == 0 {
		s.changes.hint(subject)
	}
	return del.Val() > 0
}

func mayHaveRun(err error) bool {
	return errors.Is(err, ErrUnreachable) && !errors.Is(err, errDown) && !errors.Is(err, errBacklog)
}

// changes holds the outdated subjects that still need something done.
type changes struct {
	guard *guard
	keys  keyspace
	log   *purgeLog
	due   bell
	// behind spares reads the lock while unasked is empty.
	behind atomic.Bool

	mu sync.Mutex
	// unasked holds the subjects whose markers are still to be deleted.
	unasked map[ledger.Label]question
	asked   uint64
	// hints holds the subjects to announce. Those that waited for Redis are
	// announced again at echoAt, since other instances may reconnect later.
	hints, echoes map[ledger.Label]struct{}
	echoAt        time.Time
	// overflowed gives way to collapsing until the purge of everything is queued.
	overflowed, collapsing bool
}

type question struct {
	// number tells a subject that was outdated again while it was being asked about.
	number uint64
	// purge is set when the marker may have been deleted with the reply lost.
	purge bool
}

func newChanges(g *guard, keys keyspace, log *purgeLog) *changes {
	return &changes{
		guard: g, keys: keys, log: log, due: newBell(), unasked: make(map[ledger.Label]question),
		hints: make(map[ledger.Label]struct{}), echoes: make(map[ledger.Label]struct{}),
	}
}

// update runs change under the lock, and keeps the sets within their bounds.
func (c *changes) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	if c.overflowed || len(c.unasked) > maxSubjects || len(c.hints) > 2*maxSubjects {
		c.overflowed = true
		clear(c.unasked)
		clear(c.hints)
	}
	c.behind.Store(c.overflowed || c.collapsing || len(c.unasked) > 0)
}

func (c *changes) postpone(subject ledger.Label, purge bool) {
	c.update(func() {
		c.asked++
		c.unasked[subject] = question{c.asked, purge || c.unasked[subject].purge}
	})
}

func (c *changes) hint(subject ledger.Label) {
	c.update(func() { c.hints[subject] = struct{}{} })
	c.due.ring()
}

// isUnasked reports whether Redis may still hold entries that this instance outdated.
func (c *changes) isUnasked(subject uint64) bool {
	if !c.behind.Load() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, unasked := c.unasked[ledger.Label(subject)]
	return unasked || c.overflowed || c.collapsing
}

// countUnasked counts the subjects that there was no room for as one.
func (c *changes) countUnasked() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.overflowed || c.collapsing {
		return len(c.unasked) + 1
	}
	return len(c.unasked)
}

func (c *changes) flush(ctx context.Context) {
	n, err := c.guard.anyNode(c.keys.news)
	if err != nil {
		return
	}
	if c.behind.Load() {
		c.collapse()
		c.ask(ctx)
	}
	if hints := c.takeHints(); len(hints) > 0 {
		c.announce(ctx, n, hints)
		time.Sleep(hintSpacing)
	}
}

// collapse makes up for the subjects that there was no room for.
func (c *changes) collapse() {
	var overflowed bool
	c.update(func() { overflowed, c.collapsing, c.overflowed = c.overflowed, c.overflowed, false })
	if overflowed {
		c.log.originate(purgeOfEverything(true))
		c.update(func() { c.collapsing = false })
	}
}

// An inquiry is a question on its way to Redis.
type inquiry struct {
	question
	subject ledger.Label
	del     *redis.IntCmd
	batch   *batch
}

func (c *changes) ask(ctx context.Context) {
	var held []ledger.Label
	var answered []inquiry
	for _, q := range c.sendInquiries() {
		if err := q.batch.result(ctx, q.del); err != nil {
			c.postpone(q.subject, mayHaveRun(err))
			continue
		}
		if q.purge = q.purge || q.del.Val() > 0; q.purge {
			held = append(held, q.subject)
		}
		answered = append(answered, q)
	}
	if len(held) > 0 {
		c.log.originate(ledger.Purge{Labels: held})
	}
	for _, q := range answered {
		c.update(func() { c.resolve(q) })
		c.due.ring()
	}
}

func (c *changes) sendInquiries() (sent []inquiry) {
	var unasked map[ledger.Label]question
	c.update(func() { unasked = maps.Clone(c.unasked) })
	for subject, q := range unasked {
		marker := c.keys.marker(uint64(subject))
		n, err := c.guard.node(marker)
		if err != nil || !n.isUp() {
			continue
		}
		del := newDelete(marker)
		if b, err := n.writes.submit(n.isUp, 0, del); err == nil {
			sent = append(sent, inquiry{q, subject, del, b})
		}
		if len(sent) == maxRecordLabels {
			break
		}
	}
	return sent
}

func (c *changes) resolve(q inquiry) {
	if c.unasked[q.subject].number == q.number {
		delete(c.unasked, q.subject)
	}
	if q.purge {
		return
	}
	c.hints[q.subject] = struct{}{}
	if len(c.echoes) == 0 {
		c.echoAt = time.Now().Add(checkInGrace)
	}
	if len(c.echoes) < maxSubjects {
		c.echoes[q.subject] = struct{}{}
	}
}

func (c *changes) takeHints() (hints []ledger.Label) {
	c.update(func() {
		if len(c.echoes) > 0 && time.Now().After(c.echoAt) {
			maps.Copy(c.hints, c.echoes)
			clear(c.echoes)
		}
		hints = slices.Collect(maps.Keys(c.hints))
		clear(c.hints)
	})
	return hints
}

func (c *changes) announce(ctx context.Context, n *node, hints []ledger.Label) {
	message := binary.BigEndian.AppendUint64([]byte{newsChanged}, c.log.roster.token)
	for _, subject := range hints {
		message = binary.BigEndian.AppendUint64(message, uint64(subject))
	}
	err := n.control.run(ctx, redis.NewIntCmd(ctx, "publish", c.keys.news, message))
	if errors.Is(err, ErrUnreachable) {
		for _, subject := range hints {
			c.postpone(subject, false)
		}
	}
}

// hear passes on another instance's hints.
func (c *changes) hear(message []byte) {
	const word = 8
	if len(message) < word || binary.BigEndian.Uint64(message) == c.log.roster.token {
		return
	}
	for rest := message[word:]; len(rest) >= word; rest = rest[word:] {
		c.log.audience.changed(ledger.Label(binary.BigEndian.Uint64(rest)))
	}
}
