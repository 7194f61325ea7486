package middleware_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/middleware"
)

// guarded is every piece behind the cache, with room for one call at a time.
func guarded() (layout, *budget.Budget, *breaker.Breaker) {
	slots := must(budget.New(budget.Config{MaxInFlight: 1, Fixed: true, Queue: -1}))
	b := must(breaker.New(breaker.Config{SlowCall: 5 * time.Second}))
	return layout{route: minute, inside: []piece{
		fallback("light"), middleware.Breaker(b), middleware.Budget(slots, middleware.BudgetOptions{}), must(middleware.Deadline(10 * time.Second)),
	}}, slots, b
}

// A pipeClient reads a response as it is written, or not at all.
type pipeClient struct {
	headerOnly
	*io.PipeWriter
}

func (c *pipeClient) Write(p []byte) (int, error) { return c.PipeWriter.Write(p) }
func (c *pipeClient) Flush()                      {}

func openStream(h http.Handler, r *http.Request) *io.PipeReader {
	body, w := io.Pipe()
	go func() {
		defer w.Close()
		h.ServeHTTP(&pipeClient{headerOnly{http.Header{}}, w}, r)
	}()
	return body
}

func TestAStreamArrivesAtOnceHoldsNothingAndIsNeverCut(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "application/x-ndjson"} {
		bubble(t, contentType, func(t *testing.T) {
			l, slots, _ := guarded()
			s := l.build(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", contentType)
				for r.Context().Err() == nil {
					io.WriteString(w, "event\n")
					http.NewResponseController(w).Flush()
					select {
					case <-r.Context().Done():
					case <-time.After(time.Hour):
					}
				}
			})
			ctx, leave := context.WithCancel(t.Context())
			began, events := time.Now(), bufio.NewScanner(openStream(s, request("GET", "/", "Range", "bytes=0-").WithContext(ctx)))
			for i := range 3 {
				if !events.Scan() || time.Since(began) != time.Duration(i)*time.Hour {
					t.Fatalf("event %d: after %v, %v", i, time.Since(began), events.Err())
				}
			}
			if held := slots.Status().InFlight; held != 0 {
				t.Errorf("the stream holds %d slots", held)
			}
			second := bufio.NewScanner(openStream(s, request("GET", "/").WithContext(ctx)))
			second.Scan()
			s.wantCalls(2)
			if leave(); events.Scan() || second.Scan() {
				t.Error("a stream outlived its client")
			}
		})
	}
}

func TestAChunkedPageFromAReverseProxyIsStored(t *testing.T) {
	rest := make(chan struct{})
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, "head\n")
		http.NewResponseController(w).Flush()
		<-rest
		io.WriteString(w, "tail")
	}))
	defer origin.Close()
	s := newSite(t, httputil.NewSingleHostReverseProxy(must(url.Parse(origin.URL))).ServeHTTP)
	server := s.serve()

	first := must(server.Client().Get(server.URL))
	defer first.Body.Close()
	body := bufio.NewReader(first.Body)
	head := must(body.ReadString('\n'))
	close(rest)
	if page := head + string(must(io.ReadAll(body))); page != "head\ntail" {
		t.Errorf("the first client got %q", page)
	}
	s.get(server.URL+"/").want(t, 200, "head\ntail").wantStatusPart(t, "hit")
}

func TestARangeOfALargeProxiedBodyEndsCleanly(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "video.mp4", time.Time{}, strings.NewReader(strings.Repeat("0123456789", 1<<20)))
	}))
	defer origin.Close()
	server := httptest.NewUnstartedServer(newSite(t, httputil.NewSingleHostReverseProxy(must(url.Parse(origin.URL))).ServeHTTP))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	r := must(http.NewRequest(http.MethodGet, server.URL, nil))
	r.Header.Set("Range", "bytes=2-4")
	if body := fetch(t, server.Client(), r); body != "234" {
		t.Errorf("got %.20q", body)
	}
}

func TestASlowWriteFinishesAndKeepsItsAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, _ := guarded()
		s := l.build(t, slowly(12*time.Second, func(w http.ResponseWriter, r *http.Request) {
			if r.Context().Err() == nil {
				reply(500, "its own")(w, r)
			}
		}))
		ask(s, request("POST", "/")).want(t, 500, "its own")
	})
}

func TestAGigabyteStreamsThroughOnAFlatHeap(t *testing.T) {
	chunk := make([]byte, 1<<20)
	l, _, _ := guarded()
	s := l.build(t, func(w http.ResponseWriter, _ *http.Request) {
		for range 1 << 10 {
			w.Write(chunk)
		}
	})
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	w := &countingWriter{headerOnly: headerOnly{http.Header{}}}
	s.ServeHTTP(w, request("GET", "/"))
	runtime.ReadMemStats(&end)
	if allocated := end.TotalAlloc - start.TotalAlloc; w.n != 1<<30 || allocated > 32<<20 {
		t.Errorf("%d bytes arrived, and %d were allocated", w.n, allocated)
	}
}

type countingWriter struct {
	headerOnly
	n int
}

func (w *countingWriter) Write(p []byte) (int, error) {
	w.n += len(p)
	return len(p), nil
}

func TestEarlyHintsAndTrailersPassThrough(t *testing.T) {
	l, _, _ := guarded()
	server := l.build(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "X-Sum")
		io.WriteString(w, "body")
		w.Header().Set("X-Sum", "42")
	}).serve()
	var hint string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		hint = header.Get("Link")
		return nil
	}})
	response := must(server.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil))))
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); hint == "" || body != "body" || response.Trailer.Get("X-Sum") != "42" {
		t.Errorf("hint %q, body %q, trailer %v", hint, body, response.Trailer)
	}
}

func TestSlowReadersHoldNeitherTheBudgetNorTheWaiters(t *testing.T) {
	for _, size := range []int{10, 100_000, 5 << 20} {
		for _, method := range []string{"GET", "POST"} {
			bubble(t, method, func(t *testing.T) {
				page := strings.Repeat("x", size)
				l, _, b := guarded()
				s := l.build(t, func(w http.ResponseWriter, _ *http.Request) {
					io.WriteString(w, page)
					http.NewResponseController(w).Flush()
				})
				for range 15 {
					defer openStream(s, request(method, "/")).Close()
					synctest.Wait()
				}
				began := time.Now()
				if s.get("/").want(t, 200, page); time.Since(began) > 0 {
					t.Errorf("a quick client waited %v", time.Since(began))
				}
				time.Sleep(time.Minute)
				s.get("/other").want(t, 200, page)
				wantState(t, b, breaker.Closed)
			})
		}
	}
}

func TestSlowUploadsHoldNoSlotAndOpenNoBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, b := guarded()
		s := l.build(t, func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		var uploads sync.WaitGroup
		for i := range 40 {
			body, client := io.Pipe()
			uploads.Go(func() { ask(s, httptest.NewRequest(http.MethodPost, "/upload", body)) })
			time.AfterFunc(time.Minute, func() { client.CloseWithError([...]error{io.EOF, io.ErrUnexpectedEOF}[i%2]) })
			synctest.Wait()
		}
		s.get("/").want(t, 200, "")
		uploads.Wait()
		s.wantCalls(41)
		wantState(t, b, breaker.Closed)
	})
}

func wantState(t *testing.T, b *breaker.Breaker, want breaker.State) {
	t.Helper()
	if got := b.State(); got != want {
		t.Errorf("the breaker is %v, want %v", got, want)
	}
}
