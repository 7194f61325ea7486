package cache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/snowshed/snowshed/internal/ledger"
)

// maxPurgeNames bounds one purge, and with it one record of the log.
const maxPurgeNames = 10_000

// ErrLocalOnly is wrapped by the error of a purge that has taken effect on this
// instance but has not reached the others. It stays queued until it has.
var ErrLocalOnly = errors.New("cache: purged on this instance only, and queued for the fleet")

// A Purge selects entries. An entry is selected if any field selects it.
type Purge struct {
	// Tags selects the entries with any of these tags.
	Tags []string
	// Groups selects all entries of these routes or Sources.
	Groups []string
	// Subjects selects by [Key.Subject].
	Subjects []string
	// All selects everything.
	All bool
	// Soft marks the entries as stale, so that they go on serving while they
	// refresh, instead of ending them.
	Soft bool
}

func (p Purge) labels() []ledger.Label {
	if p.All {
		return []ledger.Label{ledger.Everything}
	}
	var labels []ledger.Label
	for _, tag := range p.Tags {
		labels = append(labels, tagLabel(strings.TrimSpace(tag)))
	}
	for _, group := range p.Groups {
		labels = append(labels, groupLabel(group))
	}
	for _, subject := range p.Subjects {
		labels = append(labels, subjectLabel(subject))
	}
	return labels
}

// Purge ends the selected entries on every instance, including those that are
// being filled now. Its cost does not depend on how many there are.
//
// The purge takes effect here at once, whatever ctx says. If no Redis confirms it
// in time, the error wraps [ErrLocalOnly].
func (c *Cache) Purge(ctx context.Context, p Purge) error {
	labels := p.labels()
	switch {
	case len(labels) == 0:
		return nil
	case len(labels) > maxPurgeNames:
		return fmt.Errorf("cache: a purge of %d names: want at most %d", len(labels), maxPurgeNames)
	}
	if err := firstConfirmation(ctx, c.publish(labels, p.Soft)); err != nil {
		return fmt.Errorf("%w: %w", ErrLocalOnly, err)
	}
	return nil
}

// firstConfirmation succeeds as soon as one log has the purge: every instance
// follows them all.
func firstConfirmation(ctx context.Context, confirmations []<-chan error) (err error) {
	for _, confirmation := range confirmations {
		select {
		case err = <-confirmation:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err == nil {
			break
		}
	}
	return err
}

// Outdate purges a subject that has been written to, if any instance or tier holds
// an entry for it. Unlike a purge it leaves no trace otherwise, so it suits every
// write. It does not wait for the other instances.
func (c *Cache) Outdate(ctx context.Context, subject string) {
	label := subjectLabel(subject)
	if c.outdateLocal(label) {
		return
	}
	if len(c.tiers) > 0 {
		// These tiers can't be asked what they hold.
		c.purges.apply(ledger.Purge{ID: rand.Uint64(), Labels: []ledger.Label{label}})
	}
	for _, fleet := range c.fleets {
		if fleet.Outdate(ctx, label) {
			c.publish([]ledger.Label{label}, false)
			return
		}
	}
	// An entry may have been promoted while Redis was being asked.
	c.outdateLocal(label)
}

func (c *Cache) outdateLocal(subject ledger.Label) bool {
	return c.local.subjects.outdate(subject, func() { c.publish([]ledger.Label{subject}, false) })
}

// publish applies a purge here and queues it for every log.
func (c *Cache) publish(labels []ledger.Label, soft bool) []<-chan error {
	p := ledger.Purge{ID: rand.Uint64(), Labels: labels, Soft: soft}
	confirmations := make([]<-chan error, len(c.fleets))
	c.purges.publishing.Lock()
	defer c.purges.publishing.Unlock()
	for i, fleet := range c.fleets {
		confirmations[i] = fleet.Publish(p)
	}
	c.purges.apply(p)
	return confirmations
}

// follower keeps the [ledger.Follower] methods out of the Cache's own.
type follower struct{ c *Cache }

func (f follower) Purged(p ledger.Purge)        { f.c.purges.apply(p) }
func (f follower) Changed(subject ledger.Label) { f.c.outdateLocal(subject) }
