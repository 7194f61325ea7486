package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/snowshed/snowshed/examples/shop/catalog"
)

const (
	// host is the name that the shop goes by on every instance, as behind a load balancer.
	host        = "shop.example"
	maxTraffic  = 10_000
	maxVisitors = 500
	ticks       = 100 // a second
)

// A simulation gives the dashboard something to show. A real application has none.
type simulation struct {
	db      *catalog.Catalog
	traffic atomic.Int64
}

// settings change a simulation. A nil field stays as it is.
type settings struct {
	Database *catalog.Health `json:"database,omitempty"`
	// Traffic is in requests a second.
	Traffic *int `json:"traffic,omitempty"`
}

func (sim *simulation) set(s settings) error {
	if s.Traffic != nil {
		if *s.Traffic < 0 || *s.Traffic > maxTraffic {
			return fmt.Errorf("traffic is %d: want from 0 to %d requests a second", *s.Traffic, maxTraffic)
		}
		sim.traffic.Store(int64(*s.Traffic))
	}
	if s.Database != nil {
		sim.db.SetHealth(*s.Database)
	}
	return nil
}

func (sim *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var s settings
	err := decode(w, r, &s)
	if err == nil {
		err = sim.set(s)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply(w, s, nil)
}

// run sends visitors to the site until ctx ends. They call its handler, never the network.
func (sim *simulation) run(ctx context.Context, site http.Handler) {
	var visitors sync.WaitGroup
	defer visitors.Wait()
	urls := make(chan string, maxVisitors)
	defer close(urls)
	for range maxVisitors {
		visitors.Go(func() {
			for url := range urls {
				visit(ctx, site, url)
			}
		})
	}
	// Low IDs are the popular ones.
	ids := rand.NewZipf(rand.New(rand.NewPCG(rand.Uint64(), 0)), 1.5, 10, uint64(sim.db.Size()-1))
	for owed, tick := int64(0), time.Tick(time.Second/ticks); ctx.Err() == nil; <-tick {
		for owed += sim.traffic.Load(); owed >= ticks; owed -= ticks {
			select {
			case urls <- randomPage(1 + ids.Uint64()):
			default: // every visitor is waiting
			}
		}
	}
}

func randomPage(id uint64) string {
	if rand.N(4) == 0 {
		return fmt.Sprintf("/products/%d/recommendations", id)
	}
	return fmt.Sprintf("/products/%d", id)
}

func visit(ctx context.Context, site http.Handler, url string) {
	if ctx.Err() != nil {
		return
	}
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	r.Host, r.RemoteAddr = host, fmt.Sprintf("192.0.2.%d:1", rand.N(256)) // reserved for examples
	site.ServeHTTP(httptest.NewRecorder(), r)
}
