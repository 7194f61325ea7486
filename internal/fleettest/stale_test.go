package fleettest_test

import (
	"context"
	"testing"
	"time"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/middleware"
)

func TestARequestWhoseStaleCopyIsPurgedWaitsForAFill(t *testing.T) {
	t.Parallel()
	f, server, path := newFleet(t), redistest.Start(t), product(1)
	f.rootless = true
	link := redistest.NewProxy(t, server)
	a, b := f.join(link), f.join(server)
	f.fill(path)
	b.purge(middleware.Purge{All: true, Soft: true})
	a.catchUp()
	refresh := f.holdNext(t, path)
	refreshed := b.getLater(path)
	await(t, "the other instance holds the lease", refresh.reached)

	link.SetLatency(300 * time.Millisecond)
	claims, got := statistic(server, "cmdstat_mget"), make(chan answer, 1)
	go func() { got <- a.get(path) }()
	redistest.Eventually(t, "the lease is being asked for", func() bool { return statistic(server, "cmdstat_mget") > claims })
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	_ = a.PurgeTags(impatient, path) // it takes effect here at once
	time.AfterFunc(time.Second, refresh.release)
	if answer := <-got; answer.version(path) != 0 {
		t.Errorf("got %v", answer)
	}
	await(t, "the refresh ends", refreshed)
}
