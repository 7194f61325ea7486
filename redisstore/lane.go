package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

const (
	// A batch is kept small enough to be answered well within the deadline.
	maxBatchCommands = 512
	maxBatchBytes    = 1 << 20

	maxLaneCommands = 1 << 15
	maxLaneBytes    = 32 << 20
)

var (
	// errDown and errBacklog mean that the commands were not sent.
	errDown    = fmt.Errorf("%w: it is out of use until it answers again", ErrUnreachable)
	errBacklog = fmt.Errorf("%w: too many commands are waiting", ErrUnreachable)
	errTimeout = fmt.Errorf("%w: no answer within the deadline", ErrUnreachable)
	errClosed  = fmt.Errorf("%w: the store is closed", ErrUnreachable)
)

// unreachable makes a command's error wrap [ErrUnreachable].
func unreachable(err error) error {
	if err == nil || errors.Is(err, ErrUnreachable) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}

// An outcome is awaited by many and settled by the first to try.
type outcome struct {
	settled atomic.Bool
	done    chan struct{}
	err     error
	// age counts the watchdog's ticks.
	age int
}

func (o *outcome) settle(err error) {
	if o.settled.CompareAndSwap(false, true) {
		o.err = err
		close(o.done)
	}
}

func (o *outcome) wait(ctx context.Context) error {
	if ctx.Done() == nil {
		<-o.done
		return o.err
	}
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A batch is the commands of one pipeline.
type batch struct {
	outcome
	number uint64
	cmds   []redis.Cmder
	bytes  int
	// tookOff is its age when it was sent.
	tookOff int
}

func (b *batch) inFlight() (ticks int) { return b.age - b.tookOff }

func (b *batch) hasRoom(bytes int) bool {
	return len(b.cmds) < maxBatchCommands && b.bytes+bytes <= maxBatchBytes && !b.settled.Load()
}

// result waits for b, and returns the first error of cmds other than [redis.Nil].
func (b *batch) result(ctx context.Context, cmds ...redis.Cmder) error {
	if err := b.wait(ctx); err != nil {
		return err
	}
	for _, cmd := range cmds {
		if err := cmd.Err(); failed(err) {
			return err
		}
	}
	return nil
}

func failed(err error) bool { return err != nil && !errors.Is(err, redis.Nil) }

// A lane sends commands to a node in order, one pipeline at a time. Commands
// that arrive meanwhile share the next pipeline.
type lane struct {
	node *node
	// limit is how many ticks a batch may take, in the queue and in flight together.
	limit int
	// durable lanes send a batch even when its callers have stopped waiting.
	durable bool
	work    bell
	// landed is the number of the latest batch that is over.
	landed atomic.Uint64

	mu              sync.Mutex
	queue           []*batch
	flying          *batch
	issued          uint64
	commands, bytes int
	// slow is set when a call has run out of time, until an answer takes under half of it.
	// Meanwhile no call queues behind another, where it would only wait in vain.
	slow bool
}

func (l *lane) carriesCalls() bool { return l == &l.node.calls }

// run sends cmds and waits for them. Their results may be read only after nil.
func (l *lane) run(ctx context.Context, cmds ...redis.Cmder) error {
	return l.runSized(ctx, 0, cmds...)
}

// runSized is run for commands whose replies will be of about that many bytes.
func (l *lane) runSized(ctx context.Context, bytes int, cmds ...redis.Cmder) error {
	b, err := l.submit(l.node.isUp, min(bytes, maxBatchBytes), cmds...)
	if err != nil {
		return err
	}
	return b.result(ctx, cmds...)
}

// submit queues cmds if the node admits them. It asks under the lock, so that
// nothing slips in behind abort.
func (l *lane) submit(admits func() bool, bytes int, cmds ...redis.Cmder) (*batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !admits() {
		return nil, errDown
	}
	if l.slow && l.flying != nil || l.commands >= maxLaneCommands || l.durable && bytes > 0 && l.bytes >= maxLaneBytes {
		return nil, errBacklog
	}
	b := l.openBatch(bytes)
	b.cmds, b.bytes = append(b.cmds, cmds...), b.bytes+bytes
	l.commands, l.bytes = l.commands+len(cmds), l.bytes+bytes
	return b, nil
}

func (l *lane) openBatch(bytes int) *batch {
	if n := len(l.queue); n > 0 && l.queue[n-1].hasRoom(bytes) {
		return l.queue[n-1]
	}
	l.issued++
	b := &batch{outcome: outcome{done: make(chan struct{})}, number: l.issued}
	l.queue = append(l.queue, b)
	if l.flying == nil {
		l.work.ring()
	}
	return b
}

func (l *lane) serve(ctx context.Context) {
	for l.work.wait(ctx) {
		for b := l.takeOff(); b != nil; b = l.takeOff() {
			l.fly(ctx, b)
		}
	}
}

func (l *lane) takeOff() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flying != nil && l.flying.inFlight() < l.limit/2 {
		l.slow = false
	}
	l.flying = nil
	if len(l.queue) > 0 {
		b := l.queue[0]
		l.queue = slices.Delete(l.queue, 0, 1)
		l.commands, l.bytes = l.commands-len(b.cmds), l.bytes-b.bytes
		l.flying, b.tookOff = b, b.age
	}
	return l.flying
}

func (l *lane) fly(ctx context.Context, b *batch) {
	var err error
	if l.durable || !b.settled.Load() {
		l.node.guard.watchdog.rouse()
		err = l.node.send(ctx, b.cmds)
		l.count(b, err)
	}
	l.landed.Store(b.number)
	b.settle(err)
}

func (l *lane) count(b *batch, err error) {
	failures := 0
	for _, cmd := range b.cmds {
		if err != nil || failed(cmd.Err()) {
			failures++
		}
	}
	if failures > 0 {
		l.node.guard.health.errors.Add(uint64(failures))
		l.dropped(failures)
	}
}

func (l *lane) dropped(commands int) {
	if l.durable {
		l.node.guard.health.droppedWrites.Add(uint64(commands)) //nolint:gosec // A count is not negative.
	}
}

// tick ages the batches, and returns the one in flight. It times out only
// those in the queue: the node may have to trip before the other's callers go on.
func (l *lane) tick() (flying *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flying == nil {
		return nil
	}
	for _, b := range l.queue {
		if b.age++; b.age > l.limit {
			b.settle(errTimeout)
		}
	}
	if l.flying.age++; l.flying.age >= l.limit && l.carriesCalls() {
		l.slow = true
	}
	return l.flying
}

// abort sends every caller away. With discard, it also drops what is queued.
func (l *lane) abort(err error, discard bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flying != nil {
		l.flying.settle(err)
	}
	for _, b := range l.queue {
		b.settle(err)
	}
	if discard {
		l.dropped(l.commands)
		l.queue, l.commands, l.bytes = nil, 0, 0
	}
}
