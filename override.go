package snowshed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/degrade"
	"github.com/snowshed/snowshed/redisstore"
)

// Override sets a switch, holds a breaker, or changes a rate or a budget, in place of any
// earlier override of the same target. It takes effect here at once, on the other connected
// instances within 100 ms, and on those that connect or start later.
//
// If Redis is away, the receipt says so, and there is no error. After an error, which for bad
// input is an [*admin.FieldError], nothing has changed.
func (s *Shield) Override(ctx context.Context, o admin.Override) (admin.Receipt, error) {
	if err := o.Validate(); err != nil {
		return admin.Receipt{}, err
	}
	if !o.Expires.IsZero() && !o.Expires.After(time.Now()) {
		return admin.Receipt{}, badField("expires_in", "%v has passed", o.Expires.Round(0))
	}
	return s.decree(ctx, &decree{Target: o.Target(), Override: &o, Reason: o.Reason})
}

// ClearOverride returns a target to its configuration, on every instance as [Shield.Override]
// does. A breaker is also reset, held or not: it closes and forgets its failures.
func (s *Shield) ClearOverride(ctx context.Context, target admin.Target, reason string) (admin.Receipt, error) {
	return s.decree(ctx, &decree{Target: target, Reason: reason})
}

// A decree sets or clears the override of one target. It is what instances tell each other,
// and never changes once it is in the book.
type decree struct {
	Target admin.Target `json:"target"`
	// Override is nil if it was cleared or has expired.
	Override *admin.Override `json:"override,omitempty"`
	Reason   string          `json:"reason,omitempty"`
	Instance string          `json:"instance"`
	Time     time.Time       `json:"time"`

	version int64
	expired bool
}

func (d *decree) String() string {
	switch {
	case d.expired:
		return fmt.Sprintf("override of %q expired", d.Target)
	case d.Override == nil && d.Target.Kind == admin.KindBreaker:
		return fmt.Sprintf("breaker %q reset", d.Target.Name)
	case d.Override == nil:
		return fmt.Sprintf("override of %q cleared", d.Target)
	case d.expires().IsZero():
		return d.Override.String()
	}
	return fmt.Sprintf("%v for %v", d.Override, d.expires().Sub(d.Time).Round(time.Second))
}

func (d *decree) expires() time.Time {
	if d.Override == nil {
		return time.Time{}
	}
	return d.Override.Expires
}

func (d *decree) event(reach admin.Reach) admin.Event {
	return admin.Event{Time: d.Time, Instance: d.Instance, What: d.String(), Reason: d.Reason, Reach: reach}
}

func (s *Shield) decree(ctx context.Context, draft *decree) (admin.Receipt, error) {
	if err := errors.Join(s.complete(draft), checkReason(draft.Reason)); err != nil {
		return admin.Receipt{}, err
	}
	value, err := json.Marshal(draft)
	if err != nil {
		return admin.Receipt{}, &admin.FieldError{Field: "override", Err: err}
	}
	// Decoding gives this instance what the others get, and none of the caller's pointers.
	d, err := decodeDecree(value)
	if err == nil {
		err = s.book.write(d)
	}
	if err != nil {
		return admin.Receipt{}, err
	}
	s.enforce(d.Target)
	receipt := s.receipt(d.String(), s.share(ctx, redisstore.Setting{Name: d.Target.String(), Version: d.version, Value: value}))
	receipt.Expires = d.expires()
	s.audit.add(d.event(receipt.Reach))
	return receipt, nil
}

// complete checks a draft against this instance, and settles what all instances must agree on.
func (s *Shield) complete(d *decree) error {
	d.Instance, d.Time = s.instance, time.Now()
	if _, err := s.applier(d.Target); err != nil || d.Override == nil {
		return err
	}
	switch o := d.Override; {
	case o.Budget != nil:
		return s.completeCaps(o)
	case o.Switch != nil:
		s.completeSwitch(d)
	}
	return nil
}

func (s *Shield) completeSwitch(d *decree) {
	o, setting := d.Override, *d.Override.Switch
	o.Switch = &setting
	if setting.Ramp.Over > 0 && setting.Ramp.Start.IsZero() {
		setting.Ramp.Start, setting.Ramp.From = d.Time, s.switches.Get(o.Name).Share()
	}
	// Plain auto is how all but a release are configured, so getting there ends the override.
	switch end := setting.Ramp.Start.Add(setting.Ramp.Over); {
	case setting.Mode != degrade.Auto || setting.Share > 0 || s.isRelease(o.Name):
	case setting.Ramp.Over == 0:
		d.Override = nil
	case o.Expires.IsZero() || o.Expires.After(end):
		o.Expires = end
	}
}

func (s *Shield) completeCaps(o *admin.Override) error {
	caps := *o.Budget
	if earlier := s.book.latest(o.Target()); earlier != nil && earlier.Override != nil {
		caps.MaxInFlight = cmp.Or(caps.MaxInFlight, earlier.Override.Budget.MaxInFlight)
		caps.MaxRate = cmp.Or(caps.MaxRate, earlier.Override.Budget.MaxRate)
	}
	o.Budget = &caps
	if b := s.dependencyConfig(o.Name).Budget; b.Fixed && limitsOf(b, caps).MaxInFlight == 0 {
		return badField("max_in_flight", "0: budget %q is fixed, and needs a cap", o.Name)
	}
	return nil
}

// share reports whether any Redis took the setting: every instance watches them all.
func (s *Shield) share(ctx context.Context, setting redisstore.Setting) bool {
	errs := make([]error, len(s.stores))
	var sharing sync.WaitGroup
	for i, store := range s.stores {
		sharing.Go(func() { errs[i] = store.Share(ctx, setting) })
	}
	sharing.Wait()
	for _, err := range errs {
		if err != nil && !errors.Is(err, redisstore.ErrUnreachable) {
			s.logger.Warn("snowshed: an override was not shared", "target", setting.Name, "error", err)
		}
	}
	return slices.Contains(errs, nil)
}

func decodeDecree(value []byte) (*decree, error) {
	d := new(decree)
	if err := json.Unmarshal(value, d); err != nil || d.Override == nil {
		return d, err
	}
	if d.Override.Target() != d.Target {
		return d, fmt.Errorf("an override of %q is filed under %q", d.Override.Target(), d.Target)
	}
	return d, d.Override.Validate()
}

func (s *Shield) openConsole() error {
	s.started, s.audit.logger, s.book.onExpiry = time.Now(), s.logger, s.expired
	s.instance, _ = os.Hostname() // an instance can do without a name
	if len(s.stores) > 0 {
		s.instance = s.stores[0].Status().Instance
	}
	for _, store := range s.stores {
		store.Watch(s.hear)
	}
	return nil
}

func (s *Shield) hear(setting redisstore.Setting) {
	d, err := decodeDecree(setting.Value)
	if err != nil {
		s.logger.Warn("snowshed: ignoring an override that this instance can't read", "target", setting.Name, "error", err)
		return
	}
	if d.version = setting.Version; s.book.adopt(d) {
		s.enforce(d.Target)
		s.audit.add(d.event(admin.ReachFleet))
	}
}

func (s *Shield) expired(d *decree) {
	s.enforce(d.Target)
	s.audit.add(d.event(admin.ReachInstance))
}
