package snowshedtest_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/snowshedtest"
)

func TestLinkCutsFreezesAndHeals(t *testing.T) {
	var link snowshedtest.Link
	rdb := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr, Dialer: link.Dial, MaxRetries: -1, DialerRetries: 1})
	defer rdb.Close()
	answers := func() bool { return rdb.Ping(t.Context()).Err() == nil }
	redistest.Eventually(t, "Redis answers", answers)

	link.Freeze()
	if err := rdb.WithTimeout(50*time.Millisecond).Set(t.Context(), "key", 1, 0).Err(); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("frozen: got %v, want a timeout", err)
	}
	link.Heal()
	redistest.Eventually(t, "Redis answers after a freeze", answers)
	if rdb.Exists(t.Context(), "key").Val() != 0 {
		t.Error("a write got through the frozen link")
	}

	link.Cut()
	for _, connection := range []string{"the old", "a new"} {
		if answers() {
			t.Errorf("%s connection works while the link is cut", connection)
		}
	}
	link.Heal()
	redistest.Eventually(t, "Redis answers after a cut", answers)
}
