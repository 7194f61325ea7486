package main

import (
	"fmt"
	"net/http"
	"runtime"

	"github.com/snowshed/snowshed"
)

const (
	mebibyte = 1 << 20
	// tierBytes is a quarter of the default, so that twenty times its worth of fills is quick.
	tierBytes = 32 * mebibyte
	// flat is the most that ten times the keys or clients may multiply the heap by.
	flat = 1.05
)

func memoryRows() (rows []row) {
	for _, size := range []size{tiny, typical, large} {
		rows = append(rows, row{"memory/keys/" + size.name, func(s *scene) { heapOfKeys(s, size) }})
	}
	return append(rows, row{"memory/clients", heapOfClients})
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only sets aside what pools hold
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// growth returns the live heap that n steps have added, and that ten times as many have.
func growth(n int, step func(i int)) (once, tenfold float64) {
	base := liveHeap()
	for i := range 10 * n {
		if step(i); i == n-1 {
			once = liveHeap() - base
		}
	}
	tenfold = liveHeap() - base
	runtime.KeepAlive(step)
	return once, tenfold
}

func heapOfKeys(s *scene, size size) {
	t := newTraffic(size, 1)
	t.unique = true
	shield, v := s.shield(snowshed.Config{LocalBytes: tierBytes}), t.visitor()
	h := shield.Protect("product", cacheOnly)(t.origin())
	keys := 3 * tierBytes / 2 / (size.bytes + 500)
	once, tenfold := growth(keys, func(int) { v.ask(h, v.next()) })
	if usage := shield.Cache().Usage(); usage.Bytes < usage.MaxBytes*8/10 {
		s.Fatalf("the local tier is not full: %+v", usage)
	}
	worst := max(once, tenfold) / tierBytes
	printNote(s.name, fmt.Sprintf("%s; %.2fx the tier's %d MiB, %s",
		describeGrowth(keys, "keys", once, tenfold), worst, tierBytes/mebibyte, verdict("1.3x", worst <= 1.3)))
}

func heapOfClients(s *scene) {
	const clients = 100_000
	h, v := s.rateLimit("100-H", nil), newTraffic(tiny, 1).visitor()
	once, tenfold := growth(clients, func(i int) {
		v.clients[0] = clientAddress(i)
		if v.ask(h, step{}); v.w.status != http.StatusNoContent {
			s.Fatalf("a new client got %d", v.w.status)
		}
	})
	printNote(s.name, describeGrowth(clients, "clients", once, tenfold))
}

func describeGrowth(n int, what string, once, tenfold float64) string {
	return fmt.Sprintf("%.1f MiB live after %d %s, %.1f MiB after ten times as many, %s",
		once/mebibyte, n, what, tenfold/mebibyte, verdict("flat", tenfold <= flat*once))
}
