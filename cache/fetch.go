package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/internal/expiry"
)

const (
	maxDatumBytes = 4 << 20
	// maxJoins bounds how many fills a caller waits for before it asks alone.
	maxJoins = 2
)

var errPanicked = errors.New("cache: Load panicked")

// Fetch returns the value of a key from the nearest tier that has it, or else
// from the Source's Load, which runs once however many callers are waiting. A
// stale value is returned at once while it refreshes, and whenever Load fails or
// is refused. The caller may change the value: it is a copy.
//
// The error is [ErrNotFound], Load's own, [breaker.ErrOpen], [budget.ErrExhausted]
// or a context's. Inside a cached handler, the page inherits the value's tags and
// its [NotAfter].
func Fetch[T any](ctx context.Context, s *Source[T], key string) (T, error) {
	e, freshness, now := s.lookUp(ctx, key)
	if freshness == Stale && s.c.Due(e, now) {
		s.refresh(key, e)
	}
	if freshness <= Stale {
		return s.read(ctx, e, freshness)
	}
	filled, err := s.fill(ctx, key, freshness == Lapsed)
	if err == nil {
		return s.read(ctx, filled, Fresh)
	}
	if freshness = s.check(e); freshness <= Lapsed {
		return s.read(ctx, e, freshness)
	}
	var zero T
	return zero, err
}

// Peek returns the cached value of a key, fresh or stale, and never calls Load. It
// is for fallback handlers, which must not touch the database.
func Peek[T any](ctx context.Context, s *Source[T], key string) (value T, ok bool) {
	e, freshness, _ := s.lookUp(ctx, key)
	if freshness > Lapsed {
		return value, false
	}
	value, err := s.read(ctx, e, freshness)
	return value, err == nil
}

func (s *Source[T]) lookUp(ctx context.Context, id string) (*Entry, Freshness, Instant) {
	var buffer [128]byte
	e := s.c.Local(append(append(buffer[:0], s.prefix...), id...))
	now := s.c.NowFor(e)
	if e != nil && !s.owns(e) {
		e = nil
	}
	freshness := s.c.Check(e, now, s.cfg.MaxOffline)
	if freshness > Stale {
		if loaded := s.c.Load(ctx, s.key(id), s.decode); loaded != nil && s.owns(loaded) {
			e, freshness = loaded, s.check(loaded)
		}
	}
	return e, freshness, now
}

// owns is false for the entry of a Source that has the same name but another type.
func (s *Source[T]) owns(e *Entry) bool {
	_, ok := e.value.(*datum[T])
	return ok
}

func (s *Source[T]) check(e *Entry) Freshness {
	if e == nil || !s.owns(e) {
		return Gone
	}
	return s.c.Check(e, s.c.Now(), s.cfg.MaxOffline)
}

func (s *Source[T]) read(ctx context.Context, e *Entry, freshness Freshness) (T, error) {
	s.c.bequeath(ctx, e, freshness)
	d, _ := e.value.(*datum[T])
	return d.read()
}

func (s *Source[T]) refresh(id string, e *Entry) {
	s.c.Refresh(s.key(id), e, s.cfg.Timeout, s.decode, func(ctx context.Context, f *Fill) {
		// Whoever waits for the fill gets its result.
		_, _ = s.ask(ctx, f, id, budget.Request{Priority: budget.Background, NoWait: true})
	})
}

// fill leads or joins the key's fill.
func (s *Source[T]) fill(ctx context.Context, id string, hasStale bool) (*Entry, error) {
	key := s.key(id)
	for range maxJoins {
		f, leads := s.c.Join(key, s.cfg.Timeout)
		if leads {
			return s.lead(ctx, f, id, hasStale)
		}
		e, err := f.Wait(ctx)
		if err != nil || s.check(e) <= Stale {
			return e, err
		}
		if e == nil {
			if e = s.c.local.get(key.Name); s.check(e) <= Stale {
				return e, nil
			}
			break
		}
	}
	return s.ask(ctx, s.c.Solo(key), id, budget.Request{NoWait: hasStale})
}

func (s *Source[T]) lead(ctx context.Context, f *Fill, id string, hasStale bool) (e *Entry, err error) {
	// The previous leader may have finished since the first look.
	if e = s.c.local.get(f.key.Name); s.check(e) > Aging {
		e, err = f.Claim(ctx, s.decode, true)
	}
	if err != nil || s.check(e) <= Aging {
		f.Finish(e, err)
		return e, err
	}
	return s.ask(context.WithoutCancel(ctx), f, id, budget.Request{NoWait: hasStale})
}

// ask calls the origin, stores its answer and finishes the fill.
func (s *Source[T]) ask(ctx context.Context, f *Fill, id string, admission budget.Request) (*Entry, error) {
	defer f.Finish(nil, errPanicked)
	var collector expiry.Collector
	bounded, cancel := context.WithTimeout(context.WithValue(ctx, expiry.ContextKey{}, &collector), s.cfg.Timeout)
	defer cancel()
	admission.Route, admission.Waiters = s.cfg.Name, f.Waiters
	d, err := s.encode(s.guardedLoad(bounded, id, admission))
	if err != nil {
		f.Finish(nil, err)
		return nil, err
	}
	return s.store(ctx, f, d, collector.Wishes()), nil
}

func (s *Source[T]) encode(value T, err error) (*datum[T], error) {
	switch {
	case errors.Is(err, ErrNotFound):
		return s.newDatum(nil)
	case err != nil:
		return nil, err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("cache: encoding %T: %w", value, err)
	}
	return s.newDatum(encoded)
}

func (s *Source[T]) store(ctx context.Context, f *Fill, d *datum[T], wishes expiry.Wishes) *Entry {
	tags := slices.Compact(slices.Sorted(slices.Values(wishes.Tags)))
	e := f.NewEntry(f.key, d, wishes.Limit(s.lifetime(d, wishes)), tags)
	if wishes.NoStore {
		NoStore(ctx)
	}
	switch {
	case wishes.NoStore || len(tags) > MaxTags || len(d.encoded) > maxDatumBytes:
		f.Discard()
		f.Finish(nil, nil)
	case f.left() <= 0:
		// A later fill may have stored something newer.
		f.Finish(e, nil)
	default:
		f.Store(e)
		f.Finish(e, nil)
	}
	return e
}

func (s *Source[T]) lifetime(d *datum[T], wishes expiry.Wishes) expiry.Lifetime {
	switch {
	case wishes.HasTTL:
		return s.rule.Within(wishes.TTL)
	case d.Negative():
		return s.rule.NotFound()
	}
	return s.rule.Lifetime()
}
