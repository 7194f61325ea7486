package redisstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// retryInterval paces attempts that fail at once.
	retryInterval = 50 * time.Millisecond
	// goneAfter is how long a node is down before that counts as an outage, and
	// not as one slow reply.
	goneAfter = 250 * time.Millisecond
)

// A node is one Redis server with its breaker. Its traffic is split into lanes,
// so that large writes and long pages of the log delay no request.
type node struct {
	guard *guard
	id    nodeID
	// key is one that the node serves, by which to find it in a cluster.
	key    string
	ctx    context.Context //nolint:containedctx // It is the node's lifetime.
	retire context.CancelFunc

	calls, writes, control lane
	shortcut               shortcut

	conn atomic.Pointer[redis.UniversalClient]
	// reader is the replica that takes this primary's reads, if any.
	reader atomic.Pointer[node]
	// written holds, by subject, the batch of the latest write. Subjects may share a cell.
	written [1024]atomic.Uint64
	// entrySize is a running estimate of how large a read's reply is.
	entrySize atomic.Int64

	// uptime is nil while the node is down.
	uptime  atomic.Pointer[uptime]
	gone    atomic.Bool
	tripped chan error
}

type nodeID struct {
	client  redis.UniversalClient
	replica bool
}

// An uptime ends when its node trips.
type uptime struct {
	context.Context //nolint:containedctx // It is a lifetime.
	end             context.CancelFunc
}

func newNode(g *guard, id nodeID, key string) *node {
	n := &node{guard: g, id: id, key: key, tripped: make(chan error, 1)}
	n.ctx, n.retire = context.WithCancel(g.crew.ctx)
	n.calls.limit, n.writes.limit = deadlineTicks, deadlineTicks
	n.control.limit = int(g.patience / g.watchdog.interval)
	n.writes.durable = true
	n.connect(id.client)
	for _, l := range n.lanes() {
		l.node, l.work = n, newBell()
	}
	n.rise()
	return n
}

func (n *node) start() {
	for _, l := range n.lanes() {
		n.guard.crew.spawn(func() { l.serve(n.ctx) })
	}
	n.guard.crew.spawn(n.supervise)
}

func (n *node) lanes() [3]*lane { return [...]*lane{&n.calls, &n.writes, &n.control} }

// connect shortens the client's socket timeouts, so that a frozen server does
// not hold a lane for long after its successor is ready.
func (n *node) connect(client redis.UniversalClient) {
	if plain, ok := client.(*redis.Client); ok {
		client = plain.WithTimeout(n.guard.patience)
		n.shortcut.client.Store(plain.WithTimeout(n.guard.watchdog.interval))
	}
	n.conn.Store(&client)
}

func (n *node) client() redis.UniversalClient { return *n.conn.Load() }

func (n *node) isUp() bool      { return n.uptime.Load() != nil && n.isAlive() }
func (n *node) isAlive() bool   { return n.ctx.Err() == nil }
func (n *node) isPresent() bool { return !n.gone.Load() && n.isAlive() }

// whileUp returns a context that ends when the node is down.
func (n *node) whileUp() context.Context {
	if up := n.uptime.Load(); up != nil {
		return up
	}
	ctx, cancel := context.WithCancel(n.ctx)
	cancel()
	return ctx
}

// write queues cmd behind the node's other writes, even during a short stall.
func (n *node) write(subject uint64, bytes int, cmd redis.Cmder) {
	b, err := n.writes.submit(n.isPresent, bytes, cmd)
	if err != nil {
		n.writes.dropped(1)
		return
	}
	n.written[subject%uint64(len(n.written))].Store(b.number)
}

// laneFor returns a lane whose commands follow this instance's writes to subject.
func (n *node) laneFor(subject uint64) *lane {
	if n.written[subject%uint64(len(n.written))].Load() > n.writes.landed.Load() {
		return &n.writes
	}
	return &n.calls
}

// sendOnce keeps go-redis from retrying a pipeline. It would back off and repeat
// every command after a READONLY reply to the first.
type sendOnce struct{ redis.Cmder }

func (sendOnce) NoRetry() bool { return true }

// send returns an error only if the server is out of service.
func (n *node) send(ctx context.Context, cmds []redis.Cmder) error {
	if len(cmds) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, n.guard.patience)
	defer cancel()
	pipe := n.client().Pipeline()
	_ = pipe.Process(ctx, sendOnce{cmds[0]}) // Queueing cannot fail.
	_ = pipe.BatchProcess(ctx, cmds[1:]...)
	if _, err := pipe.Exec(ctx); outOfService(err) {
		err = unreachable(err)
		n.trip(err)
		return err
	}
	if n.guard.cluster != nil {
		n.guard.cluster.redirect(ctx, n, cmds)
	}
	return nil
}

func outOfService(err error) bool {
	if err == nil {
		return false
	}
	_, answered := errors.AsType[redis.Error](err)
	return !answered || redis.IsLoadingError(err) || redis.IsAuthError(err) || redis.IsMaxClientsError(err)
}

// trip takes the node out of use, and only then sends its callers away, so that
// their next calls fail at once.
func (n *node) trip(cause error) {
	up := n.uptime.Swap(nil)
	if up == nil {
		return
	}
	up.end()
	for _, l := range n.lanes() {
		l.abort(cause, !l.durable)
	}
	n.tripped <- cause
}

// rise puts the node into use. Reads wait until the log has been read again.
func (n *node) rise() {
	if !n.id.replica {
		n.guard.closeGate()
	}
	ctx, end := context.WithCancel(n.ctx)
	n.uptime.Store(&uptime{ctx, end})
	n.guard.catchUp.ring()
}

func (n *node) supervise() {
	for {
		select {
		case cause := <-n.tripped:
			n.recover(cause)
		case <-n.ctx.Done():
			for _, l := range n.lanes() {
				l.abort(errClosed, true)
			}
			return
		}
	}
}

// recover probes until the node answers within the deadline, or is retired.
func (n *node) recover(cause error) {
	pace := time.NewTicker(retryInterval)
	defer pace.Stop()
	defer n.markBack()
	for since := time.Now(); n.isAlive(); {
		err := n.probe()
		if err == nil {
			n.markBack()
			n.rise()
			return
		}
		if !errors.Is(err, errTimeout) {
			cause = err
		}
		if time.Since(since) >= goneAfter {
			n.markGone(cause)
		}
		if n.guard.cluster != nil {
			n.guard.cluster.replace(n, err)
		}
		select {
		case <-pace.C:
		case <-n.ctx.Done():
		}
	}
}

func (n *node) probe() error {
	ping := newPing()
	b, err := n.calls.submit(n.isAlive, 0, ping)
	if err != nil {
		return err
	}
	// Any reply that send accepts will do, even a refusal of PING.
	return b.wait(n.ctx)
}

func newPing() redis.Cmder { return redis.NewStatusCmd(context.Background(), "ping") }

func (n *node) markGone(cause error) {
	if n.isAlive() && !n.gone.Swap(true) && !n.id.replica {
		n.writes.abort(cause, true)
		n.guard.health.lose(cause)
	}
}

func (n *node) markBack() {
	if n.gone.Swap(false) && !n.id.replica && n.guard.crew.ctx.Err() == nil {
		n.guard.health.regain()
	}
}
