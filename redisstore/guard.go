package redisstore

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A guard carries all traffic to Redis. It finds the node for a key, keeps the
// deadline, and holds reads back while the log of purges may be behind.
type guard struct {
	client redis.UniversalClient
	crew   *crew
	health health
	// patience bounds the work that no request waits for.
	patience time.Duration
	watchdog watchdog

	// Either single or cluster is set.
	single  *node
	cluster *cluster

	// gate is nil while reads may pass. It closes when a node comes into use.
	gate atomic.Pointer[outcome]
	// catchUp asks for the log to be read, which opens the gate.
	catchUp bell
}

func newGuard(client redis.UniversalClient, timeout time.Duration, crew *crew, logger *slog.Logger) *guard {
	g := &guard{client: client, crew: crew, patience: max(time.Second, 2*timeout), catchUp: newBell()}
	g.health.logger, g.health.since = logger, time.Now()
	g.watchdog.guard, g.watchdog.interval, g.watchdog.alarm = g, timeout/deadlineTicks, newBell()
	g.closeGate()
	if sharded, ok := client.(clusterClient); ok {
		g.cluster = newCluster(g, sharded)
	} else {
		g.single = newNode(g, nodeID{client: client}, "")
	}
	return g
}

func (g *guard) start() {
	g.crew.spawn(func() { g.watchdog.run(g.crew.ctx) })
	if g.cluster != nil {
		g.crew.every(surveyInterval, nil, g.cluster.survey)
	} else {
		g.single.start()
	}
}

// node returns the primary for key. It does not block.
func (g *guard) node(key string) (*node, error) {
	if g.cluster != nil {
		return g.cluster.primary(key)
	}
	return g.single, nil
}

// awaitNode is like node, but at start-up waits for a cluster's layout.
func (g *guard) awaitNode(ctx context.Context, key string) (*node, error) {
	if g.isStarting() {
		if err := g.passGate(ctx); err != nil {
			return nil, err
		}
	}
	return g.node(key)
}

func (g *guard) isStarting() bool { return g.cluster != nil && !g.cluster.surveyed.Load() }

func (g *guard) nodes() []*node {
	if g.cluster != nil {
		return g.cluster.list()
	}
	return []*node{g.single}
}

// anyNode returns a primary that is up, by preference key's. In a cluster,
// messages reach every node from any other.
func (g *guard) anyNode(key string) (*node, error) {
	if n, err := g.node(key); err == nil && n.isUp() {
		return n, nil
	}
	for _, n := range g.nodes() {
		if n.isUp() && !n.id.replica {
			return n, nil
		}
	}
	return nil, errDown
}

// control runs commands that no request waits for.
func (g *guard) control(ctx context.Context, key string, cmds ...redis.Cmder) error {
	n, err := g.awaitNode(ctx, key)
	if err != nil {
		return err
	}
	return n.control.run(ctx, cmds...)
}

// write queues a command about subject, or drops it.
func (g *guard) write(key string, subject uint64, bytes int, cmd redis.Cmder) {
	if n, err := g.node(key); err == nil {
		n.write(subject, bytes, cmd)
	} else {
		g.health.droppedWrites.Add(1)
	}
}

// flush waits for the queued writes to every node that is up.
func (g *guard) flush(ctx context.Context) {
	for _, n := range g.nodes() {
		for n.writes.run(ctx, newPing()) == errTimeout { //nolint:errorlint // It is never wrapped.
			continue
		}
	}
}

func (g *guard) closeGate() {
	// Whoever waits at an earlier gate goes on to wait at this one.
	if earlier := g.gate.Swap(&outcome{done: make(chan struct{})}); earlier != nil {
		earlier.settle(nil)
	}
	g.watchdog.rouse()
}

// openGate opens a gate that was closed before the log was last read.
func (g *guard) openGate(gate *outcome) {
	if gate != nil && g.gate.CompareAndSwap(gate, nil) {
		gate.settle(nil)
	}
}

// passGate waits for the gate to open. A gate that stays shut for one deadline
// turns everybody away at once.
func (g *guard) passGate(ctx context.Context) error {
	for gate := g.gate.Load(); gate != nil; gate = g.gate.Load() {
		if err := gate.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// eval returns a command that runs a script. The script's text goes along every
// time, so that neither a restart nor SCRIPT FLUSH needs handling.
func eval(script string, keys []string, args ...any) *redis.Cmd {
	all := append(make([]any, 0, 3+len(keys)+len(args)), "eval", script, len(keys))
	for _, key := range keys {
		all = append(all, key)
	}
	cmd := redis.NewCmd(context.Background(), append(all, args...)...)
	cmd.SetFirstKeyPos(3)
	return cmd
}
