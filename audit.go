package snowshed

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/snowshed/snowshed/admin"
)

const (
	maxEvents = 200
	maxReason = 300
)

// Audit returns the latest 200 changes, the newest first: the overrides that this instance
// has made or heard of, and its own audited purges and warm-ups. The log has them all.
func (s *Shield) Audit() []admin.Event {
	s.audit.mu.Lock()
	defer s.audit.mu.Unlock()
	return append([]admin.Event{}, s.audit.events...)
}

type auditList struct {
	logger *slog.Logger

	mu     sync.Mutex
	events []admin.Event
}

func (a *auditList) add(e admin.Event) {
	a.logger.Info("snowshed: audit", "what", e.What, "reason", e.Reason, "instance", e.Instance, "reach", e.Reach)
	a.mu.Lock()
	defer a.mu.Unlock()
	// What was heard late still goes in its place.
	a.events = slices.Insert(a.events, 0, e)
	slices.SortStableFunc(a.events, func(x, y admin.Event) int { return y.Time.Compare(x.Time) })
	a.events = a.events[:min(len(a.events), maxEvents)]
}

func checkReason(reason string) error {
	if len(reason) > maxReason {
		return badField("reason", "%d bytes: want at most %d", len(reason), maxReason)
	}
	return nil
}
