package fleettest_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/middleware"
)

// The tests that measure the heap or count goroutines are not parallel.

const mebibyte = 1 << 20

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only sets aside what pools hold
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// expectLevel takes n steps to fill whatever is bounded, and then 3/7 as many again.
func expectLevel(t *testing.T, server *redistest.Server, n int, step func(i int), rest func()) {
	t.Helper()
	var heap, redis [2]int
	for round, i := 0, 0; round < 2; round++ {
		for ; i < n+round*n*3/7; i++ {
			step(i)
		}
		rest()
		heap[round], redis[round] = liveHeap(), statistic(server, "used_memory")
	}
	if heap[1] > heap[0]+mebibyte {
		t.Errorf("the heap went from %d to %d bytes", heap[0], heap[1])
	}
	// Redis counts its clients' buffers too, and shrinks them only after some idle seconds.
	redistest.Eventually(t, "Redis's memory is back to its level", func() bool { return statistic(server, "used_memory") <= redis[0]+mebibyte })
}

func TestMemoryLevelsOffUnderEndlessURLs(t *testing.T) {
	f, server := newFleet(t), redistest.Start(t)
	padding := strings.Repeat("x", 8<<10)
	f.afterRead = func(w http.ResponseWriter, r *http.Request) { w.Header().Set("X-Padding", padding+r.URL.Path) }
	f.config.LocalBytes = mebibyte
	f.products.TTL, f.products.Cache = 100*time.Millisecond, middleware.CacheOptions{StaleOnFailure: -1}
	in := f.join(server)
	expectLevel(t, server, 700, func(i int) { in.expect(product(i), 0, fromHandler) }, func() {
		awaitEntries(t, 0, server)
	})
	redistest.Eventually(t, "their markers expire", func() bool { return len(keys(server, markerKey)) == 0 })
}

func TestMemoryLevelsOffUnderOneOffClients(t *testing.T) {
	f, server := newFleet(t), redistest.Start(t)
	f.products.Rate, f.articles.Rate = "10000-H", "10-S"
	in := f.join(server)
	ask := func(r *http.Request, client int) {
		r.RemoteAddr = fmt.Sprintf("10.%d.%d.%d:1", byte(client>>16), byte(client>>8), byte(client))
		if got := in.serve(r); got.status != http.StatusOK {
			t.Fatalf("a new client got %v", got)
		}
	}
	large, exact := request(http.MethodGet, product(1), ""), request(http.MethodGet, article(1), "")
	expectLevel(t, server, 77_000, func(i int) { ask(large, i) }, func() {})
	for client := range 100 {
		ask(exact, client)
	}
	redistest.Eventually(t, "the counts expire", func() bool { return len(keys(server, quotaKey)) == 0 })
}

func TestMemoryLevelsOffUnderEndlessTags(t *testing.T) {
	f, server := newFleet(t), redistest.Start(t)
	in := f.join(server)
	// The first round is more than the log holds, and each is a multiple of what an instance remembers.
	expectLevel(t, server, 7*16, func(i int) { in.purge(tag(manyTags(i, 4096)...)) }, in.catchUp)
}

// copyScript makes many entries out of one, sooner than fills could.
const copyScript = `for i = 1, ARGV[1] do
  local marker = string.format('shop|{%016x}', i)
  redis.call('copy', KEYS[1], marker)
  redis.call('copy', KEYS[2], marker .. string.sub(KEYS[2], #KEYS[1] + 1))
end
return 1`

func TestAHundredThousandEntriesCostNoSweep(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	in := f.join(server)
	f.fill(product(1))
	awaitEntries(t, 1, server)
	server.Do("eval", copyScript, 2, keys(server, markerKey)[0], keys(server, entryKey)[0], 100_000)
	f.settle()
	server.Do("config", "resetstat")

	begin := time.Now()
	time.Sleep(time.Second)
	in.purge(tag("catalogue"))
	in.purge(middleware.Purge{All: true})
	f.join(server)
	time.Sleep(time.Second)
	for _, command := range []string{"keys", "scan", "flushdb", "flushall", "unlink"} {
		if n := statistic(server, "cmdstat_"+command); n > 0 {
			t.Errorf("%s was sent %d times", command, n)
		}
	}
	commands, bytes := statistic(server, "total_commands_processed"), statistic(server, "total_net_input_bytes")
	if seconds := int(time.Since(begin).Seconds()); commands > 500*seconds || bytes > 200_000*seconds {
		t.Errorf("Redis got %d commands and %d bytes in %d seconds", commands, bytes, seconds)
	}
}

func TestAHundredClosedShieldsLeaveNoGoroutine(t *testing.T) {
	f, server := newFleet(t), redistest.Start(t)
	client := server.Client()
	if err := client.Ping(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	before := goleak.IgnoreCurrent()
	for id := range 100 {
		in := f.start(client)
		in.expect(product(id), 0, fromHandler)
		if err := in.Close(); err != nil {
			t.Fatal(err)
		}
	}
	for begin := time.Now(); goleak.Find(before) != nil && time.Since(begin) < patience; {
		continue // Find pauses between its own attempts.
	}
	goleak.VerifyNone(t, before)
}
