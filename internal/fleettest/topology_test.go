package fleettest_test

import (
	"slices"
	"testing"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/middleware"
)

func TestAStandbyGetsWritesAndPurgesAndTakesOver(t *testing.T) {
	t.Parallel()
	f, primary, standby := newFleet(t), redistest.Start(t), redistest.Start(t)
	kept, purged := product(1), product(2)
	join := func() *instance {
		f.config.Standby = standby.Client()
		in := f.join(primary)
		redistest.Eventually(t, "the standby is in use", func() bool { return in.Status().Redis[1].Up })
		return in
	}
	a, b := join(), join()
	a.expect(kept, 0, fromHandler)
	a.expect(purged, 0, fromHandler)
	awaitEntries(t, 2, standby)
	f.write(purged)
	a.purge(tag(purged))

	b.catchUp()
	primary.Kill()
	a.catchUp()
	f.config.Standby = standby.Client()
	newcomer := f.start(primary.Client())
	newcomer.catchUp()
	newcomer.expect(kept, 0, fromRedis)
	newcomer.expect(purged, 1, fromHandler)
	b.catchUp()
	b.expect(purged, 1, anywhere) // it can't tell that the newcomer's entry follows the primary's purge
	newcomer.expect(article(1), 0, fromHandler)
	b.expect(article(1), 0, fromRedis)

	f.write(kept)
	b.purge(tag(kept))
	a.awaitVersion(kept, 1)
	f.stampede(product(3), 30)
	f.expectCalls(product(3), 1)
}

// joinReading adds an instance, and waits until it has found the replica.
func (f *fleet) joinReading(primary, replica *redistest.Server) *instance {
	in := f.join(url("redis+replicas://" + primary.Addr + "," + replica.Addr))
	redistest.Eventually(f.t, "the replica is read", func() bool {
		_, err := in.Explain(f.t.Context(), middleware.Page{URL: host + article(0)}) // a read that stores nothing
		return err == nil && statistic(replica, "cmdstat_mget") > 0
	})
	return in
}

func TestEntriesAreReadFromAReplicaWhileItLives(t *testing.T) {
	t.Parallel()
	f, primary, paths := newFleet(t), redistest.Start(t), products(20)
	replica := primary.Replica()
	a, b := f.join(primary), f.joinReading(primary, replica)
	for _, path := range paths {
		a.expect(path, 0, fromHandler)
	}
	awaitEntries(t, len(paths), replica)

	primary.Do("config", "resetstat")
	replica.Do("config", "resetstat")
	for _, path := range paths[:10] {
		b.expect(path, 0, fromRedis)
	}
	if onPrimary, onReplica := statistic(primary, "cmdstat_mget"), statistic(replica, "cmdstat_mget"); onPrimary != 0 || onReplica != 10 {
		t.Errorf("the primary had %d reads and the replica %d: want 0 and 10", onPrimary, onReplica)
	}
	replica.Kill()
	for _, path := range paths[10:] {
		b.expect(path, 0, fromRedis)
	}
}

func TestALaggingReplicaServesNothingThatWasPurgedOrWrittenTo(t *testing.T) {
	t.Parallel()
	f, primary, purged, posted := newFleet(t), redistest.Start(t), product(1), product(2)
	replication := redistest.NewProxy(t, primary)
	replica := replicaThrough(t, replication)
	a, b := f.join(primary), f.joinReading(primary, replica)
	a.expect(purged, 0, fromHandler)
	a.expect(posted, 0, fromHandler)
	awaitEntries(t, 2, replica)
	replication.Cut()
	f.write(purged)
	b.purge(tag(purged))
	b.post(posted)
	b.expect(purged, 1, fromHandler)
	b.expect(posted, 1, fromHandler)
}

func TestTheDeathOfAShardAffectsOnlyItsKeys(t *testing.T) {
	t.Parallel()
	for name, offset := range map[string]int{"with the log": 0, "another": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cluster, paths := newFleet(t), redistest.StartCluster(t, false), products(45)
			a, b := f.join(cluster), f.join(cluster)
			for _, path := range paths {
				a.expect(path, 0, fromHandler)
			}
			awaitEntries(t, len(paths), cluster.Primaries...)
			dead := cluster.Primaries[(cluster.Shard("{fleet}")+offset)%len(cluster.Primaries)]
			lost := len(keys(dead, entryKey))
			dead.Kill()

			refilled := slices.DeleteFunc(paths, func(path string) bool {
				got := b.get(path)
				if got.version(path) != 0 {
					t.Errorf("%s: got %v", path, got)
				}
				return got.came(fromRedis)
			})
			if len(refilled) != lost || lost == 0 {
				t.Errorf("%d pages were filled again, and the shard held %d", len(refilled), lost)
			}
		})
	}
}
