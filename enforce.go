package snowshed

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/breaker"
	"github.com/snowshed/snowshed/budget"
)

// An applier makes one target obey a decree.
type applier func(*decree) error

// enforce makes a target obey its latest decree, if this instance has that target.
//
// It holds no lock, since a breaker calls the user's OnChange. Two callers may therefore apply
// decrees in the wrong order, so each goes on until the one that it applied is still the latest.
func (s *Shield) enforce(target admin.Target) {
	apply, err := s.applier(target)
	if err != nil {
		return
	}
	var applied *decree
	for d := s.book.latest(target); d != applied; applied, d = d, s.book.latest(target) {
		if err := apply(d); err != nil {
			s.logger.Warn("snowshed: an override does not suit this instance", "target", target, "error", err)
		}
	}
}

// enforceStanding applies the overrides that arrived before their targets were registered.
func (s *Shield) enforceStanding() {
	for _, d := range s.book.standing() {
		s.enforce(d.Target)
	}
}

func (s *Shield) applier(target admin.Target) (applier, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch target.Kind {
	case admin.KindSwitch:
		return s.switchApplier(target.Name)
	case admin.KindBreaker:
		return s.breakerApplier(target.Name)
	case admin.KindRate:
		return s.rateApplier(target.Name)
	case admin.KindBudget:
		return s.budgetApplier(target.Name)
	}
	return nil, badField("kind", "%q: want KindSwitch, KindBreaker, KindRate or KindBudget", target.Kind)
}

func unknown(noun, name, hint string) error {
	return badField("name", "%w %s %.200q%s", admin.ErrUnknown, noun, name, hint)
}

func (s *Shield) switchApplier(name string) (applier, error) {
	toggle := s.switches.Get(name)
	if toggle == nil {
		return nil, unknown("switch", name, "")
	}
	return func(d *decree) error {
		if d.Override == nil {
			toggle.Reset()
			return nil
		}
		return toggle.Set(*d.Override.Switch)
	}, nil
}

func (s *Shield) isRelease(name string) bool {
	route, ok := strings.CutSuffix(name, releaseSuffix)
	return ok && s.routeNamed(route) != nil && s.routeNamed(name) == nil
}

func (s *Shield) rateApplier(name string) (applier, error) {
	rt := s.routes[name]
	if rt == nil {
		return nil, unknown("route", name, "")
	}
	return func(d *decree) error {
		if d.Override == nil {
			return rt.limiter.SetRate(rt.policy.Rate)
		}
		return rt.limiter.SetRate(*d.Override.Rate)
	}, nil
}

func (s *Shield) budgetApplier(name string) (applier, error) {
	dep := s.dependencies[name]
	if dep == nil {
		return nil, unknown("budget", name, s.hint(name))
	}
	return func(d *decree) error {
		var caps admin.Caps
		if d.Override != nil {
			caps = *d.Override.Budget
		}
		limits := limitsOf(s.dependencyConfig(name).Budget, caps)
		for _, guard := range dep.guards {
			if err := guard.Budget.SetLimits(limits); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func limitsOf(configured budget.Config, caps admin.Caps) budget.Limits {
	return budget.Limits{
		MaxInFlight: *cmp.Or(caps.MaxInFlight, &configured.MaxInFlight),
		MaxRate:     *cmp.Or(caps.MaxRate, &configured.MaxRate),
	}
}

func (s *Shield) breakerApplier(name string) (applier, error) {
	breakers := s.breakersNamed(name)
	if len(breakers) == 0 {
		return nil, unknown("breaker", name, s.hint(name))
	}
	return func(d *decree) (err error) {
		// A reset is an event, not a state: it is not for the instances that start after it.
		reset := !d.expired && !d.Time.Before(s.started)
		for _, b := range breakers {
			err = cmp.Or(err, s.obey(b, reset))
		}
		return err
	}, nil
}

// A namedBreaker obeys the first of its names that has an override.
type namedBreaker struct {
	*breaker.Breaker
	names []string
}

// obey repeats as enforce does, since another caller may be enforcing the breaker's other name.
func (s *Shield) obey(b namedBreaker, reset bool) (err error) {
	for {
		hold := s.holdOf(b)
		if hold != nil {
			err = b.Hold(*hold)
		} else if reset || b.Status().Held {
			b.Reset()
		}
		if s.holdOf(b) == hold {
			return err
		}
	}
}

func (s *Shield) holdOf(b namedBreaker) *breaker.State {
	for _, name := range b.names {
		if d := s.book.latest(admin.Target{Kind: admin.KindBreaker, Name: name}); d != nil && d.Override != nil {
			return d.Override.Hold
		}
	}
	return nil
}

// breakersNamed returns more than one for the default dependency, which covers the routes that
// name none, and if a route and a dependency have the same name.
func (s *Shield) breakersNamed(name string) (breakers []namedBreaker) {
	for _, rt := range s.routes {
		if rt.policy.Dependency == "" && (name == rt.name || name == defaultDependency) {
			breakers = append(breakers, namedBreaker{rt.breaker, []string{rt.name, defaultDependency}})
		}
	}
	if d := s.dependencies[name]; d != nil && !d.sharded {
		breakers = append(breakers, namedBreaker{d.guard(0).Breaker, []string{name}})
	}
	if i := strings.LastIndex(name, "#"); i >= 0 {
		shard, _ := strconv.Atoi(name[i+1:]) // a bad number gives a guard of another name
		if d := s.dependencies[name[:i]]; d != nil && shard >= 0 && shard < len(d.guards) && d.guardName(shard) == name {
			breakers = append(breakers, namedBreaker{d.guard(shard).Breaker, []string{name}})
		}
	}
	return breakers
}

// hint says which name was probably meant. Acting on it could surprise other routes.
func (s *Shield) hint(name string) string {
	if d := s.dependencies[name]; d != nil {
		return ": each shard has its own, such as " + strconv.Quote(d.guardName(0))
	}
	if rt := s.routes[name]; rt != nil {
		return ": that route uses the one of dependency " + strconv.Quote(rt.dependency.name)
	}
	return ""
}
