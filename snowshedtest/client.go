package snowshedtest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const defaultWithin = 500 * time.Millisecond

// A Client says how to ask for a key, and what makes an answer good.
type Client struct {
	// Request returns the request for a key. Nil means a GET of "/" and the key.
	Request func(key int) *http.Request
	// Right reports whether a body with status 200 is the right one for a key. Nil accepts any,
	// a fallback's too.
	Right func(key int, body []byte) bool
	// Within is the longest that a good answer takes. Zero means 500 ms.
	Within time.Duration
}

// Preload asks for each key, atOnce at a time, and stops with an error at an answer that is not right.
func (c Client) Preload(ctx context.Context, h http.Handler, keys iter.Seq[int], atOnce int) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	inParallel(ctx, keys, atOnce, func(key int) {
		if !c.ask(ctx, h, key) {
			fail(fmt.Errorf("snowshedtest: no right answer for key %d", key))
		}
	})
	return context.Cause(ctx)
}

// inParallel calls do with each key, on n goroutines, until ctx ends.
func inParallel(ctx context.Context, keys iter.Seq[int], n int, do func(key int)) {
	work := make(chan int)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer close(work)
	for range max(n, 1) {
		workers.Go(func() {
			for key := range work {
				do(key)
			}
		})
	}
	for key := range keys {
		select {
		case work <- key:
		case <-ctx.Done():
			return
		}
	}
}

func (c Client) within() time.Duration { return cmp.Or(c.Within, defaultWithin) }

// ask reports whether the answer was right, however long it took.
func (c Client) ask(ctx context.Context, h http.Handler, key int) (right bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // As net/http compares it.
			panic(cause)
		}
	}()
	w := answer{header: make(http.Header)}
	h.ServeHTTP(&w, c.request(key).WithContext(ctx))
	return cmp.Or(w.status, http.StatusOK) == http.StatusOK && (c.Right == nil || c.Right(key, w.body.Bytes()))
}

func (c Client) request(key int) *http.Request {
	if c.Request != nil {
		return c.Request(key)
	}
	path := "/" + strconv.Itoa(key)
	return &http.Request{
		Method: http.MethodGet, URL: &url.URL{Path: path}, RequestURI: path, Host: "example.com",
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: make(http.Header), Body: http.NoBody, RemoteAddr: "192.0.2.1:1234",
	}
}

// An answer records a response for less than an httptest.ResponseRecorder, which copies the header.
// The load shares its cores with the handler.
type answer struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (a *answer) Header() http.Header { return a.header }
func (a *answer) Flush()              { a.WriteHeader(http.StatusOK) }

func (a *answer) WriteHeader(status int) {
	if a.status == 0 && status >= http.StatusOK {
		a.status = status
	}
}

func (a *answer) Write(p []byte) (int, error) {
	a.WriteHeader(http.StatusOK)
	return a.body.Write(p)
}

// Balance returns a handler that passes requests to the instances in turn. It needs at least one.
func Balance(instances ...http.Handler) http.Handler {
	var turn atomic.Uint64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		instances[turn.Add(1)%uint64(len(instances))].ServeHTTP(w, r)
	})
}
