package redisstore

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/internal/ledger"
)

const (
	// pollInterval brings a purge within 100 ms even if its message is lost.
	pollInterval = 80 * time.Millisecond
	// checkInGrace is how long the other instances get to reach a new epoch.
	// go-redis may wait a second before it dials again.
	checkInGrace = 2 * time.Second
	// maxRejoins bounds one turn, should the log never hold still.
	maxRejoins = 4
	// bulkyRecord is the size above which a record should not stay the newest,
	// since Redis loads that one for every poll.
	bulkyRecord = 4 << 10
)

var errUnsteady = errors.New("redisstore: the log of purges keeps breaking")

// A purgeLog writes this instance's purges to the log and follows everybody's.
type purgeLog struct {
	stream
	roster   *roster
	audience *audience
	queue    purgeQueue
	view     atomic.Pointer[view]
	// readable reports that entries from Redis can be judged.
	readable atomic.Bool
	born     time.Time
	heardAt  atomic.Int64 // Since born.

	// The rest belongs to the goroutine that calls turn.
	history *history
	// current reports that the last turn reached the end of the log.
	current bool
	// epoch is the one in which a turn last reached the end.
	epoch uint64
	// awaited lists who has yet to check in to epoch, and has until awaitedBy.
	awaited   []string
	awaitedBy time.Time
	readBack  uint64
	bulky     bool
	vouchedAt time.Time
	refused   bool
}

func newPurgeLog(g *guard, keys keyspace, r *roster, a *audience) *purgeLog {
	l := &purgeLog{stream: stream{g, keys}, roster: r, audience: a, born: time.Now(), history: newHistory(r.self, a)}
	l.view.Store(&view{ledger: l.history.ledger})
	return l
}

func (l *purgeLog) publish(p ledger.Purge) <-chan error {
	defer l.guard.catchUp.ring()
	return l.queue.push(p)
}

// originate publishes a purge that the follower does not know of.
func (l *purgeLog) originate(p ledger.Purge) {
	p.ID = newNonce()
	l.audience.purged(p)
	_ = l.publish(p) // It stays queued until the log has it.
}

// turn sends one record if there is any to send, and reads the log to its end.
func (l *purgeLog) turn(ctx context.Context) {
	if l.guard.isStarting() {
		if gate := l.guard.gate.Load(); gate.settled.Load() {
			l.queue.fail(errDown, 0)
		}
		return
	}
	_, _ = l.guard.node(l.keys.log) // A new node closes the gate, so meet it first.
	gate := l.guard.gate.Load()
	rollCall := l.roster.beat(ctx)
	sent := l.send()
	err := l.catchUp(ctx)
	if l.current = err == nil; l.current {
		l.roster.accept(rollCall)
	}
	l.noteReadable(ctx, err)
	l.guard.openGate(gate)
	if err == nil {
		err = sent(ctx)
	}
	if err != nil {
		l.queue.fail(unreachable(err), 0)
	} else if l.queue.len() > 0 || l.owesCheckIn() {
		l.guard.catchUp.ring()
	}
}

// send queues the next record, and returns a function that tells how it fared.
// After a failed turn it sends nothing: the last record may have arrived after all.
func (l *purgeLog) send() (sent func(context.Context) error) {
	b, ok := l.outgoing()
	if !ok || !l.current {
		return func(context.Context) error { return nil }
	}
	cmd := l.append(l.epoch, false, b)
	batch, err := l.submit(cmd)
	return func(ctx context.Context) error {
		if err != nil {
			return err
		}
		return batch.result(ctx, cmd)
	}
}

func (l *purgeLog) outgoing() (b body, ok bool) {
	if l.owesCheckIn() {
		return l.history.checkIn(), true
	}
	b.Author = l.roster.self
	b.Purges, b.Through = l.queue.front()
	return b, len(b.Purges) > 0 || l.bulky
}

func (l *purgeLog) owesCheckIn() bool { return slices.Contains(l.awaited, l.roster.self) }

// noteReadable leaves reads as they are while the log's node is down. Reads from
// that node fail anyway, and a cluster's other shards go on.
func (l *purgeLog) noteReadable(ctx context.Context, err error) {
	if errors.Is(err, ErrUnreachable) || ctx.Err() != nil {
		return
	}
	l.readable.Store(err == nil)
	switch refused := err != nil; {
	case refused && !l.refused:
		l.guard.health.lose(err)
	case !refused && l.refused:
		l.guard.health.regain()
	}
	l.refused = err != nil
}

func (l *purgeLog) catchUp(ctx context.Context) error {
	for rejoins := 0; rejoins < maxRejoins; {
		l.queue.fail(errTimeout, l.guard.patience)
		asked := time.Now()
		p, err := l.read(ctx, l.history.last, l.dueToVouch(asked))
		if err != nil {
			return err
		}
		if !l.continues(p) {
			if err := l.rejoin(ctx, p); err != nil {
				return err
			}
			rejoins++
			continue
		}
		l.take(p.records)
		if len(p.records) < pageRecords {
			l.settle(asked)
			return nil
		}
	}
	return errUnsteady
}

func (l *purgeLog) dueToVouch(now time.Time) bool {
	due := !l.current || now.Sub(l.vouchedAt) >= beatInterval
	if due {
		l.vouchedAt = now
	}
	return due
}

// continues reports whether p follows on from what has been read.
func (l *purgeLog) continues(p page) bool {
	return p.found || l.history.last == recordID{} && p.epoch != 0 && p.vouched
}

func (l *purgeLog) take(records []record) {
	for _, r := range records {
		l.history.read(r)
		own := r.Author == l.roster.self
		l.bulky = own && r.size > bulkyRecord
		if own {
			l.readBack = max(l.readBack, r.Through)
		}
	}
}

// rejoin starts over in a log that lacks this instance's last record. Unless the
// record was merely trimmed, it checks in first. That opens a new epoch if the
// present one cannot be trusted and no other instance has just replaced it.
func (l *purgeLog) rejoin(ctx context.Context, p page) error {
	h := l.history
	l.readable.Store(false)
	l.view.Store(&view{ledger: h.ledger})
	if trimmed := p.vouched && p.epoch == h.epoch && p.oldest > h.last.seq; !trimmed {
		cmd := l.append(p.epoch, !p.vouched || h.knows(p.epoch), h.checkIn())
		if err := l.guard.control(ctx, l.keys.log, cmd); err != nil || !appended(cmd) {
			return err
		}
	}
	h.restart()
	return nil
}

func appended(cmd *redis.Cmd) bool { return cmd.Val() == int64(1) }

// settle makes public what has been read, which was the whole log when it was asked for.
func (l *purgeLog) settle(asked time.Time) {
	h := l.history
	if l.epoch != h.epoch && l.epoch != 0 {
		l.awaited, l.awaitedBy = append(l.awaited, l.roster.list()...), time.Now().Add(checkInGrace)
		l.awaited = slices.Compact(slices.Sorted(slices.Values(l.awaited)))
	}
	l.epoch = h.epoch
	l.awaited = slices.DeleteFunc(l.awaited, func(id string) bool { return h.checkedIn[id] })
	if len(l.awaited) > 0 && !l.owesCheckIn() && asked.After(l.awaitedBy) {
		// Those who are missing may have been the only ones to know of a purge.
		h.purgeEverything()
		l.awaited = nil
	}
	inDoubt := len(l.awaited) > 0
	l.view.Store(&view{ledger.Position{Epoch: h.epoch, Seq: h.last.seq}, h.ledger, inDoubt})
	if !inDoubt {
		l.heardAt.Store(int64(asked.Sub(l.born)))
	}
	l.queue.confirm(l.readBack)
}
