package redisstore

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Status is a snapshot of a [Store]. It holds no secrets.
type Status struct {
	// Up reports that every primary in use answers and that the log has been read.
	Up bool `json:"up"`
	// Since is when Redis last went or returned, or else when the Store was made.
	Since time.Time `json:"since"`
	// Listening reports that the Store is subscribed to the fleet's messages.
	Listening bool   `json:"listening"`
	Prefix    string `json:"prefix"`
	// Instance is this instance's host name with a random suffix.
	Instance string `json:"instance"`
	// Instances lists the instances last known to be live, this one included.
	Instances []string `json:"instances"`
	// QueuedPurges counts the purges that the log does not have yet.
	QueuedPurges int `json:"queued_purges"`
	// DroppedWrites counts the writes that Redis did not take.
	DroppedWrites uint64 `json:"dropped_writes"`
	// Errors counts the commands that were sent and failed.
	Errors uint64 `json:"errors"`
}

// Status reports on the Store without asking Redis.
func (s *Store) Status() Status {
	health := &s.guard.health
	since, gone := health.state()
	_, down := s.guard.anyNode(s.keys.log)
	return Status{
		Up:            !gone && down == nil && s.guard.gate.Load() == nil && s.log.readable.Load(),
		Since:         since,
		Listening:     s.news.listening.Load(),
		Prefix:        s.keys.prefix,
		Instance:      s.roster.self,
		Instances:     s.roster.list(),
		QueuedPurges:  s.log.queue.len(),
		DroppedWrites: health.droppedWrites.Load(),
		Errors:        health.errors.Load(),
	}
}

// health counts failures, and logs one line for each end of an outage.
type health struct {
	logger                *slog.Logger
	errors, droppedWrites atomic.Uint64

	mu sync.Mutex
	// outages counts the parts that are out of service.
	outages int
	since   time.Time
}

func (h *health) lose(cause error) {
	if _, changed := h.add(1); changed {
		h.logger.Warn("snowshed: Redis is out of reach", "error", cause)
	}
}

func (h *health) regain() {
	if lasted, changed := h.add(-1); changed {
		h.logger.Info("snowshed: Redis is back", "after", lasted.Round(time.Millisecond))
	}
}

func (h *health) add(outages int) (lasted time.Duration, changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed = h.outages == 0 || h.outages+outages == 0
	h.outages += outages
	if changed {
		lasted, h.since = time.Since(h.since), time.Now()
	}
	return lasted, changed
}

func (h *health) state() (since time.Time, gone bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.since, h.outages > 0
}
