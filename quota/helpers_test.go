package quota_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/snowshed/snowshed/quota"
)

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func newLimiter(t fataler, config quota.Config) *quota.Limiter {
	t.Helper()
	l, err := quota.New(config)
	if err != nil {
		t.Fatalf("New: %v", err)
	}
	return l
}

func allow(l *quota.Limiter, key string) quota.Decision { return l.Allow(context.Background(), key) }

// send makes n requests in turn, taking the limiters in rotation, and returns
// how many were admitted.
func send(n int, key string, limiters ...*quota.Limiter) (admitted int) {
	for i := range n {
		if allow(limiters[i%len(limiters)], key).Allowed {
			admitted++
		}
	}
	return admitted
}

// sendAtOnce is send with a goroutine for each request.
func sendAtOnce(n int, key string, limiters ...*quota.Limiter) int {
	var admitted atomic.Int64
	var requests sync.WaitGroup
	for i := range n {
		requests.Go(func() { admitted.Add(int64(send(1, key, limiters[i%len(limiters)]))) })
	}
	requests.Wait()
	return int(admitted.Load())
}

func wantBetween(t *testing.T, what string, got, least, most int) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %d, want %d to %d", what, got, least, most)
	}
}

func want(t *testing.T, what string, got, want int) {
	t.Helper()
	wantBetween(t, what, got, want, want)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
