package redisstore_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/redisstore"
)

// spread shares b.N calls among goroutines, and reports their rate and failures.
func spread(b *testing.B, goroutines int, call func(worker int) bool) {
	b.ReportAllocs()
	b.ResetTimer()
	var workers sync.WaitGroup
	for worker := range goroutines {
		workers.Go(func() {
			for i := worker; i < b.N; i += goroutines {
				if !call(worker) {
					b.Error("a call failed")
					return
				}
			}
		})
	}
	workers.Wait()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}

func BenchmarkGet(b *testing.B) {
	server, value := redistest.Start(b), strings.Repeat("x", 1536)
	client := server.Client()
	store := launch(b, redisstore.Config{Client: server.Client()})
	store.awaitWritable(address(1, 0), value)
	server.Do("set", "plain", value)
	for _, goroutines := range []int{1, 64} {
		b.Run(fmt.Sprint("store/", goroutines), func(b *testing.B) {
			ctx := b.Context()
			spread(b, goroutines, func(int) bool { got, _ := store.Get(ctx, address(1, 0)); return len(got) == len(value) })
		})
		b.Run(fmt.Sprint("plain/", goroutines), func(b *testing.B) {
			ctx := b.Context()
			spread(b, goroutines, func(int) bool { return len(client.Get(ctx, "plain").Val()) == len(value) })
		})
	}
}

func BenchmarkClaimAndRelease(b *testing.B) {
	store := launch(b, redisstore.Config{Client: redistest.Start(b).Client()})
	store.awaitUp()
	spread(b, 64, func(worker int) bool {
		_, release, err := store.Claim(b.Context(), address(uint64(worker), 0), false)
		if err == nil {
			release()
		}
		return err == nil
	})
}
