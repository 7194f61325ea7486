package fleettest_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/redistest"
)

func TestAPurgeInAnOutageSaysSoAndIsReplayed(t *testing.T) {
	t.Parallel()
	f, server, path := newFleet(t), redistest.Start(t), product(1)
	link := redistest.NewProxy(t, server)
	a, b, c := f.joinThree(link)
	f.fill(path, product(2))
	link.Cut()
	f.write(path)
	a.purgeLocally(tag(path))
	a.expect(path, 1, fromHandler)
	b.expect(path, 0, fromLocal)

	link.Heal()
	b.awaitVersion(path, 1)
	c.awaitVersion(path, 1)
	f.join(server).expect(path, 1, anywhere)
	b.expect(product(2), 0, fromLocal)
}

func TestAnInstanceThatWasCutOffCatchesUpBeforeItReadsRedis(t *testing.T) {
	t.Parallel()
	f, server, held, unseen := newFleet(t), redistest.Start(t), product(1), product(2)
	link := redistest.NewProxy(t, server)
	a, cutOff := f.join(server), f.join(link)
	f.fill(held, article(1))
	a.expect(unseen, 0, fromHandler)
	awaitEntries(t, 3, server)
	link.Cut()
	cutOff.awaitOutage()
	f.write(held)
	f.write(unseen)
	a.purge(tag(held, unseen))
	cutOff.expect(held, 0, fromLocal)

	link.Heal()
	timeUntil(t, time.Now(), func() bool { return cutOff.redis().Up })
	cutOff.expect(unseen, 1, fromHandler)
	cutOff.expect(held, 1, fromHandler)
	cutOff.expect(article(1), 0, fromLocal)
}

func TestMaxOfflineBoundsWhatACutOffInstanceServes(t *testing.T) {
	t.Parallel()
	f, server, price := newFleet(t), redistest.Start(t), product(1)
	f.products.Cache.MaxOffline = time.Second
	link := redistest.NewProxy(t, server)
	a, cutOff := f.join(server), f.join(link)
	f.fill(price, article(1))
	link.Cut()
	f.write(price)
	f.write(article(1))
	a.purge(tag("catalogue"))
	time.Sleep(f.products.Cache.MaxOffline)
	cutOff.expect(price, 1, fromHandler)
	cutOff.expect(article(1), 0, fromLocal)
}

func TestMaxOfflineEndsNothingWhileRedisAnswers(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.products.Cache.MaxOffline = time.Second
	in := f.join(redistest.Start(t))
	f.fill(product(1))
	time.Sleep(f.products.Cache.MaxOffline)
	in.catchUp()
	in.expect(product(1), 0, fromLocal)
}

func TestAnEmptyRestartCausesNoWaveOfMisses(t *testing.T) {
	t.Parallel()
	f, server, paths := newFleet(t), redistest.Start(t), products(50)
	a, b, _ := f.joinThree(server)
	f.fill(paths...)
	server.Restart()
	f.settle()
	time.Sleep(2500 * time.Millisecond) // past the wait for instances that fail to check in
	for _, path := range paths {
		f.expect(path, 0, fromLocal)
	}
	a.expect(article(1), 0, fromHandler)
	b.expect(article(1), 0, fromRedis)
}

func TestAPurgeSurvivesAFailoverToAReplicaThatLacksIt(t *testing.T) {
	t.Parallel()
	f, primary, held, unseen := newFleet(t), redistest.Start(t), product(1), product(2)
	replication, toA, toB := redistest.NewProxy(t, primary), redistest.NewProxy(t, primary), redistest.NewProxy(t, primary)
	replica := replicaThrough(t, replication)
	a, b := f.join(toA), f.join(toB)
	f.fill(held)
	a.expect(unseen, 0, fromHandler)
	awaitEntries(t, 2, replica)

	replication.Cut()
	toB.Cut()
	f.write(held)
	f.write(unseen)
	a.purge(tag(held, unseen))
	primary.Kill()
	replica.Do("replicaof", "no", "one")
	toA.PointAt(replica)
	toB.PointAt(replica)

	f.settle()
	f.join(replica).expect(unseen, 1, fromHandler)
	b.expect(held, 1, fromHandler)
	f.expect(unseen, 1, anywhere)
}

func TestAPurgeSurvivesTheEvictionOfItsRecord(t *testing.T) {
	t.Parallel()
	f, server, path := newFleet(t), redistest.Start(t), product(1)
	link := redistest.NewProxy(t, server)
	a, b := f.join(server), f.join(link)
	f.fill(path)
	link.Cut()
	f.write(path)
	a.purge(tag(path))
	server.Do("del", "shop|{fleet}:log")
	if len(keys(server, entryKey)) != 1 {
		t.Fatal("the old entry is not in Redis, so it could not return")
	}
	link.Heal()
	f.settle()
	f.join(server).expect(path, 1, fromHandler)
	b.expect(path, 1, anywhere)
}

// manyTags returns the nth of a series of lists that have no tag in common.
func manyTags(n, length int) []string {
	tags := make([]string, length)
	for i := range tags {
		tags[i] = "order:" + strconv.Itoa(n*length+i)
	}
	return tags
}

func TestNoneOfAMillionPurgesInAnOutageIsLost(t *testing.T) {
	t.Parallel()
	const calls, tagsEach = 1000, 1000
	f, server, paths := newFleet(t), redistest.Start(t), products(3)
	link := redistest.NewProxy(t, server)
	a, b := f.join(link), f.join(server)
	f.fill(paths...)
	link.Cut()
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	// The pages are named by the first call, one in the middle, and the last.
	named := map[int]string{0: paths[0], calls / 2: paths[1], calls - 1: paths[2]}
	for call := range calls {
		tags := manyTags(call, tagsEach)
		if path, ok := named[call]; ok {
			f.write(path)
			tags[0] = path
		}
		if err := a.PurgeTags(impatient, tags...); !errors.Is(err, cache.ErrLocalOnly) {
			t.Fatalf("got %v, want ErrLocalOnly", err)
		}
	}
	if queued := a.redis().QueuedPurges; queued > calls/4 {
		t.Errorf("%d purges are queued: want a bounded queue", queued)
	}
	link.Heal()
	f.settle()
	for _, path := range paths {
		b.expect(path, 1, fromHandler)
	}
}

func TestAFleetStartsWithoutRedisAndBeginsToUseIt(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	server.Kill()
	a, b := f.start(server.Client()), f.start(server.Client())
	f.expect(product(1), 0, fromHandler)
	server.Restart()
	f.settle()
	f.expect(product(1), 0, anywhere)
	a.expect(product(2), 0, fromHandler)
	b.expect(product(2), 0, fromRedis)
}

func TestRequestsGoOnWhenRedisAcceptsAndNeverAnswers(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	f.config.RedisTimeout, f.products.Rate = 0, "100-H"
	server.Freeze()
	in, begin := f.start(server.Client()), time.Now()
	for _, path := range products(50) {
		in.expect(path, 0, fromHandler)
		in.post(path)
	}
	// One command on the client's own timeouts would take longer than this.
	if took := time.Since(begin); took > 4*time.Second {
		t.Errorf("the requests took %v", took)
	}
}

func TestEverythingResumesWhenRedisForgetsItsScripts(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*redistest.Server){
		"flushed":   func(s *redistest.Server) { s.Do("script", "flush") },
		"restarted": (*redistest.Server).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			f, server := newFleet(t), redistest.Start(t)
			f.articles.Rate = "4-H"
			a, b := f.join(server), f.join(server)
			f.fill(product(1))
			forget(server)
			f.settle()
			f.write(product(1))
			a.purge(tag(product(1)))
			a.expect(product(1), 1, fromHandler)
			b.catchUp()
			b.expect(product(1), 1, fromRedis)
			for range 4 {
				a.expect(article(1), 0, anywhere)
			}
			if got := b.get(article(1)); got.status != http.StatusTooManyRequests {
				t.Errorf("the fifth request got %v", got)
			}
		})
	}
}
