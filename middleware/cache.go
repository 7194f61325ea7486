package middleware

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
	"github.com/snowshed/snowshed/internal/hotkey"
)

// A Cache is a shared HTTP cache (RFC 9111) for any number of routes. It is safe for
// concurrent use.
type Cache struct {
	store  *cache.Cache
	root   http.Handler
	logger *slog.Logger
	hot    *hotkey.Tracker[HotKey]
	// server is the latest one that a miss came through.
	server atomic.Pointer[http.Server]

	mu      sync.RWMutex
	routes  []*route
	filters []queryFilter
}

// NewCache returns a Cache that keeps its entries in cfg.Store.
func NewCache(cfg CacheConfig) (*Cache, error) {
	if cfg.Store == nil {
		return nil, errors.New("middleware: CacheConfig.Store is nil")
	}
	return &Cache{store: cfg.Store, root: cfg.Root, logger: cfg.Logger, hot: hotkey.New[HotKey]()}, nil
}

// A route is a [RouteConfig] made ready for requests.
type route struct {
	RouteConfig
	cache *Cache
	rule  expiry.Rule
	// prefix starts each of the route's keys.
	prefix string
	filter queryFilter
	// inlineUntil is set when replays fail to arrive, as behind some authentication.
	inlineUntil atomic.Int64
}

// Route returns the piece that caches one route's responses. Concurrent misses share
// one fill, and a stale entry serves while it refreshes and when the handler fails.
// A request that identifies its caller shares nothing, unless the response or the
// route says that it may. Cache-Status tells what happened, and why.
func (c *Cache) Route(cfg RouteConfig) (func(http.Handler) http.Handler, error) {
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("middleware: route %q: %w", cfg.Name, err)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, cache.DefaultTimeout)
	cfg.MaxBytes = cmp.Or(cfg.MaxBytes, defaultMaxBytes)
	cfg.IdentifyingHeaders = canonical(cfg.IdentifyingHeaders)
	cfg.HarmlessHeaders = canonical(cfg.HarmlessHeaders, cfg.KeyHeaders)
	cfg.KeyHeaders = canonical(cfg.KeyHeaders)
	rt := &route{
		RouteConfig: cfg, cache: c, rule: cfg.rule(),
		prefix: cfg.Name + separator + cfg.Version + separator,
		filter: queryFilter{allow: slices.Clone(cfg.QueryAllow), ignore: slices.Clone(cfg.QueryIgnore), sort: cfg.SortQuery},
	}
	c.register(rt)
	return func(next http.Handler) http.Handler { return &cachedHandler{route: rt, next: next} }, nil
}

func (c *Cache) register(rt *route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(c.routes, func(known *route) bool { return known.prefix == rt.prefix }) {
		c.routes = append(c.routes, rt)
	}
	if rt.filter.drops() && !slices.ContainsFunc(c.filters, rt.filter.equal) {
		c.filters = append(c.filters, rt.filter)
	}
}
