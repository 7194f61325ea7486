package cache

import (
	"context"
	"strings"
	"time"

	"github.com/snowshed/snowshed/internal/expiry"
)

// SetTTL sets for how long the entry that is being produced under ctx stays fresh,
// in place of the configured TTL and the response's headers. Jitter only shortens
// it. Like the other functions of its kind, it does nothing outside a fill.
func SetTTL(ctx context.Context, ttl time.Duration) {
	expiry.Wish(ctx, func(w *expiry.Wishes) { w.TTL, w.HasTTL = ttl, true })
}

// NotAfter sets a time, such as the opening of a sale, after which the entry that
// is being produced under ctx never serves, not even stale. The earliest wins.
func NotAfter(ctx context.Context, t time.Time) {
	expiry.Wish(ctx, func(w *expiry.Wishes) { w.EndBy(t) })
}

// AddTags adds tags to the entry that is being produced under ctx.
func AddTags(ctx context.Context, tags ...string) {
	expiry.Wish(ctx, func(w *expiry.Wishes) {
		for _, tag := range tags {
			w.Tags = append(w.Tags, strings.TrimSpace(tag))
		}
	})
}

// NoStore keeps what is being produced under ctx from being stored or shared.
func NoStore(ctx context.Context) {
	expiry.Wish(ctx, func(w *expiry.Wishes) { w.NoStore = true })
}

// bequeath binds whatever is being built from e under ctx to e's tags and its hard
// end, and keeps it short-lived if e is stale.
func (c *Cache) bequeath(ctx context.Context, e *Entry, freshness Freshness) {
	expiry.Wish(ctx, func(w *expiry.Wishes) {
		w.Tags = append(w.Tags, e.tags...)
		w.Provisional = w.Provisional || freshness >= Stale
		if e.notAfter != 0 {
			w.EndBy(time.Now().Add(time.Duration(e.notAfter - c.Now())))
		}
	})
}
