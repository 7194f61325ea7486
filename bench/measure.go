package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A side is one contender in a row.
type side struct {
	name string
	// start prepares one goroutine. Its operation reports whether the result looked right.
	start func() (operation func() bool)
	// check examines the side in full, before and after the rounds. Nil means no need.
	check func() error
}

// A contest sets each of our sides against each peer.
type contest struct {
	goroutines  int
	ours, peers []side
	// goal is the least ratio that is wanted, and maxAllocs the most allocations. Zero means none.
	goal, maxAllocs float64
}

// A result holds one side's figures for each round.
type result struct {
	name          string
	nanos, allocs []float64
}

func (s *scene) compare(c contest) {
	sides := slices.Concat(c.ours, c.peers)
	results := make([]result, len(sides))
	s.check(sides)
	for _, side := range sides {
		s.time(side, c.goroutines, *roundTime/2, new(result))
	}
	for round := range *rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			s.time(sides[i], c.goroutines, *roundTime, &results[i])
		}
	}
	s.check(sides)
	for _, ours := range results[:len(c.ours)] {
		for _, peer := range results[len(c.ours):] {
			printRatio(s.name, ours, peer, c)
		}
	}
}

func (s *scene) check(sides []side) {
	for _, side := range sides {
		if side.check == nil {
			continue
		}
		if err := side.check(); err != nil {
			s.Fatalf("%s: %w", side.name, err)
		}
	}
}

// time runs one round, and records the wall time and the allocations per operation.
func (s *scene) time(side side, goroutines int, d time.Duration, r *result) {
	operations := make([]func() bool, goroutines)
	for i := range operations {
		operations[i] = side.start()
	}
	runtime.GC() // so that no side pays for another's garbage
	var done, wrong int64
	before, begin := mallocs(), time.Now()
	pprof.Do(context.Background(), pprof.Labels("row", s.name, "side", side.name), func(context.Context) {
		done, wrong = repeat(operations, d)
	})
	r.name = side.name
	r.nanos = append(r.nanos, float64(time.Since(begin))/float64(done))
	r.allocs = append(r.allocs, float64(mallocs()-before)/float64(done))
	if wrong > 0 {
		s.must(fmt.Errorf("%s: %d of %d results were wrong", side.name, wrong, done))
	}
}

// repeat runs each operation again and again on a goroutine of its own.
func repeat(operations []func() bool, d time.Duration) (done, wrong int64) {
	var (
		stop           atomic.Bool
		total, mistake atomic.Int64
		group          sync.WaitGroup
	)
	for _, operation := range operations {
		group.Go(func() {
			var n int64
			for ; n == 0 || !stop.Load(); n++ {
				if !operation() {
					mistake.Add(1)
				}
			}
			total.Add(n)
		})
	}
	time.Sleep(d)
	stop.Store(true)
	group.Wait()
	return total.Load(), mistake.Load()
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
