package snowshed

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/budget"
	"github.com/snowshed/snowshed/middleware"
)

const (
	listedHotKeys = 20
	listedShards  = 20
)

// Status returns a snapshot of this instance, without asking Redis. Its Findings method says
// in words what is wrong.
func (s *Shield) Status() admin.Status {
	status := admin.Status{
		Instance: s.instance, Started: s.started, Time: time.Now(),
		Routes: []admin.RouteStatus{}, Switches: s.switchStatuses(), Redis: s.redisStatuses(),
		Local: s.store.Usage(), HotKeys: s.responses.HotKeys(listedHotKeys), Overrides: s.overrideStatuses(),
	}
	routes, dependencies := s.registered()
	for _, rt := range routes {
		status.Routes = append(status.Routes, rt.status())
		if rt.policy.Dependency == "" {
			status.Breakers = append(status.Breakers, breakerStatus(rt.name, "route", rt.breaker))
		}
	}
	for _, d := range dependencies {
		status.Dependencies = append(status.Dependencies, d.status())
		if !d.sharded {
			status.Breakers = append(status.Breakers, breakerStatus(d.name, "dependency", d.guard(0).Breaker))
		}
	}
	slices.SortStableFunc(status.Breakers, func(a, b admin.BreakerStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

func (s *Shield) registered() ([]*route, []*dependency) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return valuesByKey(s.routes), valuesByKey(s.dependencies)
}

func valuesByKey[V any](m map[string]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func (s *Shield) switchStatuses() []admin.SwitchStatus {
	statuses := admin.SwitchStatuses(&s.switches)
	for i := range statuses {
		statuses[i].Release = s.isRelease(statuses[i].Name)
	}
	return statuses
}

func (s *Shield) redisStatuses() []admin.RedisStatus {
	statuses := make([]admin.RedisStatus, len(s.stores))
	for i, store := range s.stores {
		statuses[i] = admin.RedisStatus{Role: [...]string{"primary", "standby"}[i], Status: store.Status()}
	}
	return statuses
}

func (s *Shield) overrideStatuses() []admin.OverrideStatus {
	statuses := []admin.OverrideStatus{}
	for _, d := range s.book.standing() {
		statuses = append(statuses, admin.OverrideStatus{
			Kind: d.Target.Kind, Override: *d.Override, What: d.Override.String(), Instance: d.Instance, Time: d.Time,
		})
	}
	return statuses
}

func (rt *route) status() admin.RouteStatus {
	status := admin.RouteStatus{
		Name: rt.name, Dependency: rt.dependency.name, Rate: rt.limiter.Rate(), HasFallback: rt.policy.Fallback != nil,
		Outcomes: append([]middleware.Count{}, rt.stats.Counts()...), Replays: rt.stats.Replays(), OverLimit: rt.stats.OverLimit(),
	}
	if rt.breaker != nil {
		status.Breaker = cmp.Or(rt.policy.Dependency, rt.name)
	}
	bySource := make(map[middleware.Source]float64)
	for _, count := range status.Outcomes {
		status.Requests += count.Requests
		bySource[count.Source] += float64(count.Requests)
	}
	requests := float64(max(status.Requests, 1))
	status.HitRatio = admin.HitRatio{Local: bySource[middleware.FromLocal] / requests, Redis: bySource[middleware.FromRedis] / requests}
	return status
}

func breakerStatus(name, of string, b *breaker.Breaker) admin.BreakerStatus {
	status := admin.BreakerStatus{Name: name, Of: of, Status: b.Status()}
	if status.State == breaker.Open && !status.Held {
		status.ProbeInSeconds = b.RetryAfter().Round(time.Millisecond).Seconds()
	}
	return status
}

func (d *dependency) status() admin.DependencyStatus {
	if !d.sharded {
		return admin.DependencyStatus{Name: d.name, Budget: d.guard(0).Budget.Status()}
	}
	status := admin.DependencyStatus{Name: d.name, Shards: &admin.Shards{Count: len(d.guards), Troubled: []admin.ShardStatus{}}}
	for i, guard := range d.guards {
		shard := admin.ShardStatus{Breaker: breakerStatus("", "shard", guard.Breaker), Budget: guard.Budget.Status()}
		status.Budget = addBudget(status.Budget, shard.Budget)
		if countShard(status.Shards, shard) && len(status.Shards.Troubled) < listedShards {
			shard.Breaker.Name = d.guardName(i)
			status.Shards.Troubled = append(status.Shards.Troubled, shard)
		}
	}
	return status
}

func addBudget(sum, shard budget.Status) budget.Status {
	shard.Limit += sum.Limit
	shard.InFlight += sum.InFlight
	shard.Queued += sum.Queued
	shard.Admitted += sum.Admitted
	shard.Refused += sum.Refused
	shard.Latency = max(shard.Latency, sum.Latency)
	return shard
}

// countShard reports whether the shard is troubled.
func countShard(sum *admin.Shards, shard admin.ShardStatus) (troubled bool) {
	count := func(n *int, so bool) {
		if so {
			*n++
			troubled = true
		}
	}
	count(&sum.Open, shard.Breaker.State == breaker.Open)
	count(&sum.HalfOpen, shard.Breaker.State == breaker.HalfOpen)
	count(&sum.Held, shard.Breaker.Held)
	count(&sum.Queueing, shard.Budget.Queued > 0)
	sum.TimesOpened += shard.Breaker.TimesOpened
	return troubled
}
