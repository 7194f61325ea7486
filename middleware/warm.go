package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snowshed/snowshed/jitter"
)

const (
	defaultWarmConcurrency = 32
	maxWarmFailures        = 100
	// A page that the budget refuses is asked for again, for up to warmPatience.
	warmPause    = 100 * time.Millisecond
	warmPatience = time.Minute
)

// ErrNoRoot reports that there is no handler to send a warm-up through.
var ErrNoRoot = errors.New("middleware: no root handler to warm up through: set Root")

// WarmOptions configure a warm-up.
type WarmOptions struct {
	// Root is the handler that gets the requests. Nil means [CacheConfig.Root], or else
	// the handler of the server that requests have been coming through.
	Root http.Handler
	// Concurrency bounds the requests under way. The origin's budget paces them further,
	// behind all clients. Zero means 32.
	Concurrency int
	// Progress is called after each page, one call at a time. Nil means that nothing is.
	Progress func(WarmReport)
}

// A WarmReport counts the pages that a warm-up has dealt with.
type WarmReport struct {
	// Filled pages were fetched from the origin, and Fresh ones were cached already.
	Filled int `json:"filled"`
	Fresh  int `json:"fresh"`
	Failed int `json:"failed"`
	// Failures lists the first hundred.
	Failures []WarmFailure `json:"failures,omitempty"`
}

// A WarmFailure is a page that a warm-up could not put in the cache.
type WarmFailure struct {
	URL   string `json:"url"`
	Cause string `json:"cause"`
}

// Warm fills the cache with pages, by calling the application's own handler. It never
// uses the network. It returns when the pages run out, or with ctx's error.
func (c *Cache) Warm(ctx context.Context, pages iter.Seq[Page], options WarmOptions) (WarmReport, error) {
	root, err := c.WarmRoot(ctx, options)
	if err != nil {
		return WarmReport{}, err
	}
	var (
		mu     sync.Mutex
		report WarmReport
		group  errgroup.Group
	)
	group.SetLimit(cmp.Or(options.Concurrency, defaultWarmConcurrency))
	for page := range pages {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			source, err := warmPage(ctx, root, page)
			mu.Lock()
			defer mu.Unlock()
			if err == nil || ctx.Err() == nil {
				report.add(page, source, err)
			}
			if options.Progress != nil {
				options.Progress(report)
			}
			return nil
		})
	}
	_ = group.Wait() // failures are in the report
	return report, ctx.Err()
}

// WarmRoot checks the options, and returns the handler that a warm-up would go through.
func (c *Cache) WarmRoot(ctx context.Context, options WarmOptions) (http.Handler, error) {
	if options.Concurrency < 0 {
		return nil, fmt.Errorf("middleware: Concurrency is %d: want 0 or more", options.Concurrency)
	}
	for _, root := range []http.Handler{options.Root, c.root, c.rootFor(cmp.Or(c.server.Load(), serverOf(ctx)))} {
		if root != nil {
			return root, nil
		}
	}
	return nil, ErrNoRoot
}

func (r *WarmReport) add(page Page, source Source, err error) {
	switch {
	case err != nil:
		if r.Failed++; len(r.Failures) < maxWarmFailures {
			url := redact(page.URL[:min(len(page.URL), maxHotURL)])
			r.Failures = append(slices.Clip(r.Failures), WarmFailure{URL: url, Cause: err.Error()})
		}
	case source == FromOrigin:
		r.Filled++
	default:
		r.Fresh++
	}
}

func warmPage(ctx context.Context, root http.Handler, page Page) (source Source, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("the handler panicked")
		}
	}()
	giveUp := time.Now().Add(warmPatience)
	for {
		r, err := page.request()
		if err != nil {
			return 0, err
		}
		// The caller's context may hold a router's state, which a replay must not inherit.
		status, o := new(replay).send(valueless{ctx}, root, r)
		if o.Reason != ReasonBudget && o.Reason != ReasonRefreshing || time.Now().After(giveUp) {
			return o.Source, warmError(status, o)
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(jitter.Add(warmPause, warmPause)):
		}
	}
}

func warmError(status int, o Outcome) error {
	switch {
	case o.Route == "":
		return fmt.Errorf("status %d, from no cached route", status)
	case o.Source == FromOrigin && o.Reason != NoReason:
		return fmt.Errorf("status %d, not stored: %v", status, o.Reason)
	case o.Reason != NoReason:
		return fmt.Errorf("not filled: %v", o.Reason)
	case status >= http.StatusBadRequest:
		return fmt.Errorf("status %d", status)
	}
	return nil
}

// valueless is a context's lifetime without its values.
type valueless struct{ context.Context }

func (valueless) Value(any) any { return nil }
