package snowshed

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/jitter"
	"github.com/snowshed/snowshed/middleware"
)

// A Warmup says what to fill the cache with, ahead of its clients.
type Warmup struct {
	// Pages is iterated once for each round. Nil means [Shield.HotPages].
	Pages iter.Seq[middleware.Page]
	// Every is the pause, before jitter, between one round and the next. Zero means one round.
	Every time.Duration

	middleware.WarmOptions
}

// URLs returns the pages at some absolute URLs.
func URLs(urls ...string) iter.Seq[middleware.Page] {
	return func(yield func(middleware.Page) bool) {
		for _, url := range urls {
			if !yield(middleware.Page{URL: url}) {
				return
			}
		}
	}
}

// A WarmJob is a warm-up that runs in the background.
type WarmJob struct {
	cancel context.CancelFunc
	report atomic.Pointer[middleware.WarmReport]
	// ready is closed, and err set, when the first round ends.
	ready chan struct{}
	once  sync.Once
	err   error
}

// Warm starts a warm-up, which the origin's budget paces behind all clients. It runs until
// it is done, ctx ends, it is cancelled or the Shield closes. Before the first request has
// been served, it needs a Root here or in the [Config].
func (s *Shield) Warm(ctx context.Context, w Warmup) (job *WarmJob, err error) {
	if w.Every < 0 {
		return nil, fmt.Errorf("snowshed: Every is %v: want 0 or more", w.Every)
	}
	if w.Root, err = s.responses.WarmRoot(ctx, w.WarmOptions); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, errClosed
	}
	job = &WarmJob{ready: make(chan struct{})}
	job.report.Store(new(middleware.WarmReport))
	ctx, job.cancel = context.WithCancel(ctx)
	s.tasks.Go(func() {
		defer job.cancel()
		defer context.AfterFunc(s.life, job.cancel)()
		for s.warmRound(ctx, job, w) && sleep(ctx, jitter.TTL(w.Every)) {
		}
	})
	return job, nil
}

// warmRound reports whether another should follow.
func (s *Shield) warmRound(ctx context.Context, job *WarmJob, w Warmup) bool {
	if w.Pages == nil {
		w.Pages = slices.Values(s.HotPages(ctx))
	}
	options := w.WarmOptions
	options.Progress = func(report middleware.WarmReport) {
		job.report.Store(&report)
		if w.Progress != nil {
			w.Progress(report)
		}
	}
	report, err := s.responses.Warm(ctx, w.Pages, options)
	s.logger.Info("snowshed: warm-up ended", "filled", report.Filled, "fresh", report.Fresh, "failed", report.Failed, "cancelled", err != nil)
	job.once.Do(func() {
		job.err = err
		close(job.ready)
	})
	return err == nil && w.Every > 0
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Report returns the progress of the latest round.
func (j *WarmJob) Report() middleware.WarmReport { return *j.report.Load() }

// Cancel stops the warm-up, and cancels its fills.
func (j *WarmJob) Cancel() { j.cancel() }

// Done is closed when the first round has ended.
func (j *WarmJob) Done() <-chan struct{} { return j.ready }

// Wait waits for the first round. Pages that failed are in the report; the error only says
// that the round was cancelled, or that ctx ended.
func (j *WarmJob) Wait(ctx context.Context) (middleware.WarmReport, error) {
	select {
	case <-j.ready:
		return j.Report(), j.err
	case <-ctx.Done():
		return j.Report(), ctx.Err()
	}
}

// Readiness returns a handler for a readiness probe. It answers 503 until the first round has
// ended, and then 200 however that went: a cold instance is better than none.
func (j *WarmJob) Readiness() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		select {
		case <-j.ready:
			_, _ = fmt.Fprintln(w, "ready")
		default:
			report := j.Report()
			http.Error(w, fmt.Sprintf("warming up: %d pages so far", report.Filled+report.Fresh+report.Failed), http.StatusServiceUnavailable)
		}
	})
}
