package gocache_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/adapters/gocache"
	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/cache"
)

// option, withExpiration, notFoundError and store have the shapes of gocache's own.
type option func(*item)

func withExpiration(ttl time.Duration) option { return func(i *item) { i.ttl = ttl } }

type notFoundError struct{}

func (notFoundError) Error() string       { return "value not found in store" }
func (e notFoundError) Is(err error) bool { return err.Error() == e.Error() }

type item struct {
	value string
	ttl   time.Duration
}

type store struct {
	items  sync.Map
	calls  atomic.Int64
	thawed chan struct{} // if not nil, calls ignore their context until it is closed
	broken bool
}

func (s *store) enter() {
	s.calls.Add(1)
	if s.broken {
		panic("broken store")
	}
	if s.thawed != nil {
		<-s.thawed
	}
}

func (s *store) Get(_ context.Context, key any) (string, error) {
	s.enter()
	if i, ok := s.items.Load(key); ok {
		return i.(item).value, nil
	}
	return "", notFoundError{}
}

func (s *store) Set(_ context.Context, key any, value string, options ...option) error {
	s.enter()
	i := item{value: value}
	for _, o := range options {
		o(&i)
	}
	s.items.Store(key, i)
	return nil
}

func (s *store) Delete(_ context.Context, key any) error {
	s.enter()
	s.items.Delete(key)
	return nil
}

func (s *store) at(n int) item {
	i, _ := s.items.Load("app:" + address(n).String())
	found, _ := i.(item)
	return found
}

func (s *store) thaw() {
	close(s.thawed)
	synctest.Wait()
}

func address(n int) cache.Address { return cache.Address{Digest: [16]byte{byte(n), byte(n >> 8)}} }

// scenario runs in a bubble, which fails if Close leaves a goroutine behind.
func scenario(t *testing.T, frozen bool, run func(*testing.T, *gocache.Tier, *store)) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		if frozen {
			s.thawed = make(chan struct{})
		}
		tier, err := gocache.New(s, withExpiration, gocache.Config{Prefix: "app:"})
		if err != nil {
			t.Fatal(err)
		}
		run(t, tier, s)
		if err := tier.Close(); err != nil {
			t.Error(err)
		}
	})
}

func wantValue(t *testing.T, tier *gocache.Tier, n int, want string) {
	t.Helper()
	got, err := tier.Get(t.Context(), address(n))
	if err != nil || string(got) != want || (got == nil) != (want == "") {
		t.Fatalf("Get(%d) = %q, %v; want %q", n, got, err, want)
	}
}

func TestEntriesAreStoredUnderThePrefixWithTheirLifetime(t *testing.T) {
	scenario(t, false, func(t *testing.T, tier *gocache.Tier, s *store) {
		tier.Set(address(1), []byte("\x00\xff"), time.Minute)
		synctest.Wait()
		if got, want := s.at(1), (item{"\x00\xff", time.Minute}); got != want {
			t.Errorf("stored %v, want %v", got, want)
		}
		wantValue(t, tier, 1, "\x00\xff")
		tier.Delete(address(1))
		synctest.Wait()
		wantValue(t, tier, 1, "")
	})
}

func TestMissesAreNotFailures(t *testing.T) {
	scenario(t, false, func(t *testing.T, tier *gocache.Tier, _ *store) {
		for n := range 100 {
			wantValue(t, tier, n, "")
		}
	})
}

func TestFrozenStoreCostsOneDeadlineThenNothingAndRecovers(t *testing.T) {
	scenario(t, true, func(t *testing.T, tier *gocache.Tier, s *store) {
		start := time.Now()
		for n := range 100 {
			want := context.DeadlineExceeded
			if n >= 10 {
				want = breaker.ErrOpen
			}
			if _, err := tier.Get(t.Context(), address(n)); !errors.Is(err, want) {
				t.Errorf("read %d: %v, want %v", n, err, want)
			}
		}
		if took := time.Since(start); took != 10*50*time.Millisecond {
			t.Errorf("reads took %v, want ten deadlines", took)
		}
		s.thaw()
		time.Sleep(2 * time.Second)
		wantValue(t, tier, 1, "")
	})
}

func TestFrozenStoreHoldsBoundedGoroutines(t *testing.T) {
	scenario(t, true, func(t *testing.T, tier *gocache.Tier, s *store) {
		var readers sync.WaitGroup
		for n := range 1000 {
			readers.Go(func() { _, _ = tier.Get(t.Context(), address(n)) })
		}
		readers.Wait()
		if calls := s.calls.Load(); calls != 128 {
			t.Errorf("%d calls are inside the store, want 128", calls)
		}
		if err := tier.Close(); err == nil {
			t.Error("Close did not report the calls that are stuck")
		}
		s.thaw()
	})
}

func TestCallersWhoLeaveDoNotOpenTheBreaker(t *testing.T) {
	scenario(t, true, func(t *testing.T, tier *gocache.Tier, s *store) {
		for range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			if _, err := tier.Get(ctx, address(1)); !errors.Is(err, context.Canceled) {
				t.Errorf("Get: %v, want it cancelled", err)
			}
		}
		s.thaw()
		wantValue(t, tier, 1, "")
	})
}

func TestWritesToAnAddressKeepTheirOrder(t *testing.T) {
	scenario(t, true, func(t *testing.T, tier *gocache.Tier, s *store) {
		tier.Set(address(1), []byte("old"), time.Minute)
		tier.Set(address(2), []byte("old"), time.Minute)
		synctest.Wait() // both are inside the store
		tier.Delete(address(1))
		tier.Set(address(2), []byte("new"), time.Minute)
		wantValue(t, tier, 1, "")
		wantValue(t, tier, 2, "new")
		s.thaw()
		if s.at(1).value != "" || s.at(2).value != "new" {
			t.Errorf("the store holds %v and %v", s.at(1), s.at(2))
		}
	})
}

func TestFullQueueDropsValuesButTakesDeletions(t *testing.T) {
	for size, want := range map[int]int64{1: 1024, 1 << 20: 16} {
		scenario(t, true, func(t *testing.T, tier *gocache.Tier, s *store) {
			s.items.Store("app:"+address(9999).String(), item{value: "old"})
			value := make([]byte, size)
			for n := range 5000 {
				tier.Set(address(n), value, time.Minute)
			}
			tier.Delete(address(9999))
			s.thaw()
			if sets := s.calls.Load() - 1; sets != want || s.at(9999).value != "" {
				t.Errorf("%d values of %d bytes kept, want %d; deleted entry is %v", sets, size, want, s.at(9999))
			}
		})
	}
}

func TestEntryThatExpiresInTheQueueIsNotStoredForEver(t *testing.T) {
	scenario(t, true, func(t *testing.T, tier *gocache.Tier, s *store) {
		tier.Set(address(1), []byte("first"), time.Minute)
		synctest.Wait()
		tier.Set(address(1), []byte("brief"), time.Second)
		tier.Set(address(2), []byte("dead"), 0)
		time.Sleep(time.Second)
		s.thaw()
		if s.at(1).value != "" || s.at(2).value != "" {
			t.Errorf("the store holds %v and %v", s.at(1), s.at(2))
		}
	})
}

func TestStoreThatPanicsIsAnError(t *testing.T) {
	scenario(t, false, func(t *testing.T, tier *gocache.Tier, s *store) {
		s.broken = true
		tier.Set(address(1), []byte("value"), time.Minute)
		synctest.Wait()
		if _, err := tier.Get(t.Context(), address(1)); err == nil {
			t.Error("Get returned no error")
		}
	})
}

func TestClosedTierLeavesTheStoreAlone(t *testing.T) {
	scenario(t, false, func(t *testing.T, tier *gocache.Tier, s *store) {
		tier.Close()
		tier.Set(address(1), []byte("value"), time.Minute)
		_, err := tier.Get(t.Context(), address(1))
		synctest.Wait()
		if err == nil || s.calls.Load() != 0 {
			t.Errorf("Get: %v, after %d calls", err, s.calls.Load())
		}
	})
}

func TestBadConfigurationIsNamed(t *testing.T) {
	for want, config := range map[string]gocache.Config{
		`Prefix is ""`:   {},
		"Timeout is -1s": {Prefix: "app:", Timeout: -time.Second},
	} {
		if _, err := gocache.New(&store{}, withExpiration, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want it to say %s", err, want)
		}
	}
	if _, err := gocache.New(nil, withExpiration, gocache.Config{Prefix: "app:"}); err == nil {
		t.Error("a nil cache was accepted")
	}
}
