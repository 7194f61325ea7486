package snowshedtest

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxUnanswered bounds the memory that a handler that hangs can cost.
	maxUnanswered = 50_000

	// Tick is the length of each interval in a [Report].
	Tick = 100 * time.Millisecond
)

// A Load sends requests at a steady rate whether or not they are answered, as a crowd does.
// An answer's time counts from when its request was due, so a load that falls behind hides nothing.
type Load struct {
	Client

	// Rate is the number of requests a second. It must be positive.
	Rate int
	// Duration is how long requests are sent for. It must be positive.
	Duration time.Duration
	// Keys gives each request its key. If they run out, the load ends early. Nil means a new key every time.
	Keys iter.Seq[int]
	// Faults happen during the load. Nil means none.
	Faults []Fault
	// Meter is the origin's, and is reset when the load starts. Nil leaves the origin out of the report.
	Meter *Meter
	// Progress is told at each [Tick] how long the load has run. It must not block. Nil means no reports.
	Progress func(elapsed time.Duration)
}

// A Fault is something that happens at a set time after a [Load] starts.
type Fault struct {
	At time.Duration
	Do func()
}

// Run sends the load to h. When the last answer is overdue it cancels the requests that remain, and
// waits for h to return from them. With 50,000 unanswered, more count as sent and bad but don't reach h.
func (l Load) Run(ctx context.Context, h http.Handler) (Report, error) {
	if l.Rate <= 0 || l.Duration <= 0 {
		return Report{}, fmt.Errorf("snowshedtest: Rate is %d and Duration is %v: both must be positive", l.Rate, l.Duration)
	}
	if l.Keys == nil {
		l.Keys = Sequential(math.MaxInt)
	}
	l.Meter = cmp.Or(l.Meter, new(Meter))
	l.Meter.Take()
	r := &run{Load: l, handler: h, began: time.Now(), work: make(chan request), ticks: make([]tick, (l.Duration+Tick-1)/Tick)}
	r.play(ctx)
	return r.report(), ctx.Err()
}

type run struct {
	Load
	handler http.Handler
	began   time.Time
	ticks   []tick
	late    Usage // the origin's, after the last tick

	work    chan request
	workers int
	running sync.WaitGroup
}

type request struct {
	key int
	due time.Duration
}

type tick struct {
	sent, good atomic.Int64
	origin     Usage
}

func (r *run) play(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer r.running.Wait()
	defer cancel()
	r.running.Go(func() { r.watch(ctx) })
	r.running.Go(func() { r.inject(ctx) })
	r.send(ctx)
	close(r.work)
	r.await(ctx, r.Duration+r.within())
	r.late = r.Meter.Take()
}

// await reports false if ctx ends before the load has run that long.
func (r *run) await(ctx context.Context, elapsed time.Duration) bool {
	if wait := elapsed - time.Since(r.began); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (r *run) send(ctx context.Context) {
	var sent int64
	for key := range r.Keys {
		due := time.Duration(sent * int64(time.Second) / int64(r.Rate))
		if due >= r.Duration || !r.await(ctx, due) {
			return
		}
		sent++
		r.ticks[due/Tick].sent.Add(1)
		r.dispatch(ctx, request{key, due})
	}
}

// dispatch prefers an idle worker, whose stack has grown already, as that of a kept connection has.
func (r *run) dispatch(ctx context.Context, req request) {
	select {
	case r.work <- req:
	default:
		if r.workers < maxUnanswered {
			r.workers++
			r.running.Go(func() { r.serve(ctx, req) })
		}
	}
}

func (r *run) serve(ctx context.Context, req request) {
	for more := true; more; req, more = <-r.work {
		if r.ask(ctx, r.handler, req.key) && time.Since(r.began)-req.due <= r.within() {
			r.ticks[req.due/Tick].good.Add(1)
		}
	}
}

func (r *run) inject(ctx context.Context) {
	for _, fault := range slices.SortedStableFunc(slices.Values(r.Faults), func(a, b Fault) int { return cmp.Compare(a.At, b.At) }) {
		if r.await(ctx, fault.At) {
			fault.Do()
		}
	}
}

func (r *run) watch(ctx context.Context) {
	for i := 0; i < len(r.ticks) && r.await(ctx, time.Duration(i+1)*Tick); i++ {
		r.ticks[i].origin = r.Meter.Take()
		if r.Progress != nil {
			r.Progress(time.Duration(i+1) * Tick)
		}
	}
}

func (r *run) report() Report {
	report := Report{Tally: Tally{Usage: r.late}, Timeline: make([]Tally, len(r.ticks))}
	for i := range r.ticks {
		t := &r.ticks[i]
		report.Timeline[i] = Tally{Sent: int(t.sent.Load()), Good: int(t.good.Load()), Usage: t.origin}
		report.add(report.Timeline[i])
	}
	return report
}
