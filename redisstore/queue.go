package redisstore

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/internal/ledger"
)

const (
	maxQueueWeight = 1 << 17
	maxWaiters     = 1 << 16
)

// A purgeQueue holds purges, numbered in order, until they are read back from the log.
type purgeQueue struct {
	// length spares Judge the lock while the queue is empty.
	length atomic.Int64

	mu     sync.RWMutex
	items  []queued
	issued uint64
	weight int
	// latest gives the number of the last queued purge of each label.
	latest  map[ledger.Label]uint64
	waiters []waiter
	closed  bool
}

type queued struct {
	ledger.Purge
	number uint64
}

type waiter struct {
	number uint64
	since  time.Time
	result chan<- error
}

func (q *purgeQueue) len() int { return int(q.length.Load()) }

func (q *purgeQueue) push(p ledger.Purge) <-chan error {
	p.Labels = slices.Clone(p.Labels)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.weight+weigh(p) > maxQueueWeight {
		p = purgeOfEverything(p.Soft && !slices.ContainsFunc(q.items, func(item queued) bool { return !item.Soft }))
		q.items, q.weight, q.latest = nil, 0, nil
	}
	q.add(p)
	return q.await()
}

func (q *purgeQueue) add(p ledger.Purge) {
	if q.latest == nil {
		q.latest = make(map[ledger.Label]uint64)
	}
	q.issued++
	q.items, q.weight = append(q.items, queued{p, q.issued}), q.weight+weigh(p)
	for _, label := range p.Labels {
		q.latest[label] = q.issued
	}
	q.length.Store(int64(len(q.items)))
}

func (q *purgeQueue) await() <-chan error {
	result := make(chan error, 1)
	switch {
	case q.closed:
		result <- errClosed
	case len(q.waiters) >= maxWaiters:
		result <- errBacklog
	default:
		q.waiters = append(q.waiters, waiter{q.issued, time.Now(), result})
	}
	return result
}

// names reports whether a queued purge has one of the labels.
func (q *purgeQueue) names(labels []ledger.Label) bool {
	if q.len() == 0 {
		return false
	}
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.latest[ledger.Everything] > 0 ||
		slices.ContainsFunc(labels, func(label ledger.Label) bool { return q.latest[label] > 0 })
}

// front returns the purges for one record, and the number of the last.
func (q *purgeQueue) front() (purges []ledger.Purge, through uint64) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	weight := 0
	for _, item := range q.items {
		if weight >= maxRecordLabels {
			break
		}
		purges, through, weight = append(purges, item.Purge), item.number, weight+weigh(item.Purge)
	}
	return purges, through
}

// confirm removes the purges up to a number, which the log has.
func (q *purgeQueue) confirm(through uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.items) > 0 && q.items[0].number <= through {
		for _, label := range q.items[0].Labels {
			if q.latest[label] <= through {
				delete(q.latest, label)
			}
		}
		q.weight -= weigh(q.items[0].Purge)
		q.items = q.items[1:]
	}
	if len(q.items) == 0 {
		q.items, q.latest = nil, nil
	}
	q.length.Store(int64(len(q.items)))
	q.answer(nil, func(w waiter) bool { return w.number <= through })
}

// fail answers those who have waited for at least so long. Their purges stay queued.
func (q *purgeQueue) fail(err error, waited time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.answer(err, func(w waiter) bool { return time.Since(w.since) >= waited })
}

func (q *purgeQueue) answer(err error, due func(waiter) bool) {
	for len(q.waiters) > 0 && due(q.waiters[0]) {
		q.waiters[0].result <- err
		q.waiters = q.waiters[1:]
	}
}

func (q *purgeQueue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.answer(errClosed, func(waiter) bool { return true })
}
