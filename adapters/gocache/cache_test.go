package gocache_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/adapters/gocache"
	"github.com/snowshed/snowshed/cache"
)

func TestEntryThatAChainBringsBackStaysPurged(t *testing.T) {
	scenario(t, false, func(t *testing.T, tier *gocache.Tier, s *store) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		c, err := cache.New(cache.Config{Tiers: []cache.Tier{tier}})
		must(err)
		defer c.Close()
		price := 10
		prices, err := cache.NewSource(c, cache.SourceConfig[int]{
			Name: "price",
			TTL:  time.Hour,
			Load: func(context.Context, string) (int, error) { return price, nil },
		})
		must(err)
		_, err = cache.Fetch(t.Context(), prices, "42")
		must(err)
		synctest.Wait()
		var key, old any
		for key, old = range s.items.Range {
			break
		}
		if old == nil {
			t.Fatal("the entry did not reach the store")
		}

		price = 20
		must(prices.Purge(t.Context(), "42"))
		synctest.Wait()
		s.items.Store(key, old)

		if got, err := cache.Fetch(t.Context(), prices, "42"); got != 20 || err != nil {
			t.Errorf("Fetch = %v, %v; want the new price", got, err)
		}
	})
}
