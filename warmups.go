package snowshed

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/middleware"
)

const (
	maxRunningWarmups = 4
	maxListedWarmups  = 20
)

type warmupList struct {
	mu sync.Mutex
	// all has the newest first.
	all []*listedWarmup
}

type listedWarmup struct {
	admin.WarmupStatus
	job *WarmJob
}

// StartWarmup is [Shield.Warm] for a warm-up that a person asks for. It outlives ctx, and
// shows in [Shield.Warmups], the audit list and the log. Nil pages mean [Shield.HotPages].
// Up to four run at once.
func (s *Shield) StartWarmup(ctx context.Context, pages []middleware.Page, reason string) (admin.WarmupStatus, error) {
	if err := checkReason(reason); err != nil {
		return admin.WarmupStatus{}, err
	}
	root, err := s.responses.WarmRoot(ctx, middleware.WarmOptions{})
	if err != nil {
		return admin.WarmupStatus{}, err
	}
	if pages == nil {
		pages = s.HotPages(ctx)
	}
	w := Warmup{Pages: slices.Values(slices.Clone(pages)), WarmOptions: middleware.WarmOptions{Root: root}}
	warmup, err := s.warmups.add(len(pages), func() (*WarmJob, error) { return s.Warm(s.life, w) })
	if err == nil {
		s.auditWarmup(fmt.Sprintf("warm-up %s of %d pages started", warmup.ID, warmup.Pages), reason)
	}
	return warmup, err
}

// Warmups returns the progress of the latest twenty warm-ups that [Shield.StartWarmup] has
// started, the newest first.
func (s *Shield) Warmups() []admin.WarmupStatus {
	s.warmups.mu.Lock()
	defer s.warmups.mu.Unlock()
	warmups := make([]admin.WarmupStatus, len(s.warmups.all))
	for i, w := range s.warmups.all {
		warmups[i] = w.progress()
	}
	return warmups
}

// CancelWarmup stops one of [Shield.Warmups]. It counts as running until the fills that have
// begun are finished.
func (s *Shield) CancelWarmup(id string) (admin.WarmupStatus, error) {
	w := s.warmups.find(id)
	if w == nil {
		return admin.WarmupStatus{}, badField("id", "%w warm-up %.200q: each instance has its own", admin.ErrUnknown, id)
	}
	if w.running() {
		w.job.Cancel()
		s.auditWarmup("warm-up "+id+" cancelled", "")
	}
	return w.progress(), nil
}

func (s *Shield) auditWarmup(what, reason string) {
	s.audit.add(admin.Event{Time: time.Now(), Instance: s.instance, What: what, Reason: reason, Reach: admin.ReachInstance})
}

func (l *warmupList) add(pages int, start func() (*WarmJob, error)) (admin.WarmupStatus, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ended := slices.DeleteFunc(slices.Clone(l.all), (*listedWarmup).running)
	if len(l.all)-len(ended) >= maxRunningWarmups {
		return admin.WarmupStatus{}, fmt.Errorf("snowshed: %d warm-ups are running: wait for one, or cancel it", maxRunningWarmups)
	}
	job, err := start()
	if err != nil {
		return admin.WarmupStatus{}, err
	}
	if len(l.all) >= maxListedWarmups {
		l.all = slices.DeleteFunc(l.all, func(w *listedWarmup) bool { return w == ended[len(ended)-1] })
	}
	// A random ID can't be mistaken for that of another instance's warm-up.
	w := &listedWarmup{admin.WarmupStatus{ID: strings.ToLower(rand.Text()[:8]), Started: time.Now(), Pages: pages}, job}
	l.all = slices.Insert(l.all, 0, w)
	return w.progress(), nil
}

func (l *warmupList) find(id string) *listedWarmup {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.IndexFunc(l.all, func(w *listedWarmup) bool { return w.ID == id }); i >= 0 {
		return l.all[i]
	}
	return nil
}

func (w *listedWarmup) running() bool { return w.progress().State == admin.Running }

func (w *listedWarmup) progress() admin.WarmupStatus {
	progress := w.WarmupStatus
	select {
	case <-w.job.Done():
		if progress.State = admin.Done; w.job.err != nil {
			progress.State = admin.Cancelled
		}
	default:
		progress.State = admin.Running
	}
	progress.WarmReport = w.job.Report()
	return progress
}
