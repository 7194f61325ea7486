package redisstore

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// deadlineTicks is the deadline, in ticks of the watchdog.
	deadlineTicks = 10
	// suspectTicks is when a late answer has the other nodes checked. If they are
	// frozen too, they trip soon after, and a request that goes on to one of them
	// does not lose a second deadline.
	suspectTicks = 2
)

// The watchdog keeps the deadline for every caller. It counts ticks that it was
// awake for, not time: while this process is paused or short of CPU, it cannot
// read Redis's answers, and Redis is not to blame.
type watchdog struct {
	guard    *guard
	interval time.Duration
	awake    atomic.Bool
	alarm    bell
}

func (w *watchdog) rouse() {
	if !w.awake.Load() {
		w.alarm.ring()
	}
}

func (w *watchdog) run(ctx context.Context) {
	for w.alarm.wait(ctx) {
		w.watch(ctx)
	}
	if gate := w.guard.gate.Load(); gate != nil {
		gate.settle(errClosed)
	}
}

// watch ticks until nothing is waiting.
func (w *watchdog) watch(ctx context.Context) {
	ticker := time.NewTicker(w.interval)
	defer ticker.Stop()
	for busy := true; busy; {
		w.awake.Store(true)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		// A timer jumps the scheduler's queue and a network reply does not. Wait
		// in line, as the reply must.
		runtime.Gosched()
		w.awake.Store(false)
		busy = w.tick()
	}
}

func (w *watchdog) tick() (busy bool) {
	busy = w.tickGate()
	nodes := w.guard.nodes()
	for _, n := range nodes {
		for _, l := range n.lanes() {
			if flying := l.tick(); flying != nil {
				busy = true
				w.judge(l, flying, nodes)
			}
		}
	}
	return busy
}

func (w *watchdog) tickGate() (busy bool) {
	gate := w.guard.gate.Load()
	if gate == nil || gate.settled.Load() {
		return false
	}
	if gate.age++; gate.age >= deadlineTicks {
		gate.settle(errTimeout)
	}
	return true
}

// judge holds callers to the deadline from when they queued, and the node from when it was asked.
func (w *watchdog) judge(l *lane, flying *batch, nodes []*node) {
	inFlight := flying.inFlight()
	// A batch of writes may be slow just because it is large, and one of the control lane may
	// date from before the node's last recovery. A probe can't overtake one of calls.
	if inFlight >= l.limit && (l.carriesCalls() || !l.durable && !flying.settled.Load()) {
		l.node.trip(errTimeout)
	}
	if flying.age >= l.limit {
		flying.settle(errTimeout)
	}
	if inFlight == suspectTicks && !flying.onlyPings() {
		for _, n := range nodes {
			if l != &n.calls {
				_, _ = n.calls.submit(n.isUp, 0, newPing()) // Only its timing out matters.
			}
		}
	}
}

// onlyPings keeps the checks of a distant cluster from causing further checks.
func (b *batch) onlyPings() bool {
	return !slices.ContainsFunc(b.cmds, func(cmd redis.Cmder) bool { return cmd.Name() != "ping" })
}
