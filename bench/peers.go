package main

import (
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	gincache "github.com/chenyahui/gin-cache"
	"github.com/chenyahui/gin-cache/persist"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/httprate"
	"github.com/sony/gobreaker/v2"
	"github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
)

const (
	ttl = time.Hour
	// ample is a quota for one minute that no row uses up.
	ample     = 1_000_000_000
	ampleRate = "1000000000-M"
)

func onGin(h http.Handler, middleware ...gin.HandlerFunc) http.Handler {
	engine := gin.New()
	engine.Any(pagePrefix+":id", append(middleware, gin.WrapH(h))...)
	return engine
}

func (s *scene) memoryStore() persist.CacheStore {
	store := persist.NewMemoryStore(ttl)
	s.Cleanup(func() { _ = store.Cache.Close() })
	return store
}

// ginCache is keyed by the URI alone, which is its fastest way.
func ginCache(store persist.CacheStore) gin.HandlerFunc {
	return gincache.CacheByRequestURI(store, ttl)
}

// ginCacheByEncoding keeps gzip apart in a second store, which costs no longer key.
func (s *scene) ginCacheByEncoding() gin.HandlerFunc {
	gzipped := s.memoryStore()
	return gincache.Cache(s.memoryStore(), ttl, gincache.WithCacheStrategyByRequest(func(c *gin.Context) (bool, gincache.Strategy) {
		strategy := gincache.Strategy{CacheKey: c.Request.RequestURI}
		if strings.Contains(c.GetHeader("Accept-Encoding"), "gzip") {
			strategy.CacheStore = gzipped
		}
		return true, strategy
	}))
}

// ginCacheAnonymous leaves writes and callers with credentials alone.
func (s *scene) ginCacheAnonymous() gin.HandlerFunc {
	return gincache.Cache(s.memoryStore(), ttl, gincache.WithCacheStrategyByRequest(func(c *gin.Context) (bool, gincache.Strategy) {
		return c.Request.Method == http.MethodGet && c.GetHeader("Authorization") == "", gincache.Strategy{CacheKey: c.Request.RequestURI}
	}))
}

func peerAddress(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // every address has a port
	return httprate.CanonicalizeIP(host)
}

func httprateOver(next http.Handler, perMinute int) http.Handler {
	l := httprate.NewRateLimiter(perMinute, time.Minute)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !l.RespondOnLimit(w, r, peerAddress(r)) {
			next.ServeHTTP(w, r)
		}
	})
}

func ginHttprate() gin.HandlerFunc {
	l := httprate.NewRateLimiter(ample, time.Minute)
	return func(c *gin.Context) {
		if l.RespondOnLimit(c.Writer, c.Request, peerAddress(c.Request)) {
			c.Abort()
		}
	}
}

func (s *scene) ulule(store limiter.Store, formatted string) http.Handler {
	rate, err := limiter.NewRateFromFormatted(formatted)
	s.must(err)
	return stdlib.NewMiddleware(limiter.New(store, rate), stdlib.WithKeyGetter(peerAddress)).Handler(noContent)
}

type failsafeBreaker = circuitbreaker.CircuitBreaker[struct{}]

func newFailsafe() failsafeBreaker { return circuitbreaker.NewWithDefaults[struct{}]() }

// ginFailsafe uses bare permits, which cost less than failsafe-go's executor.
func ginFailsafe(b failsafeBreaker) gin.HandlerFunc {
	return func(c *gin.Context) {
		if !b.TryAcquirePermit() {
			c.Header("Retry-After", "30")
			c.String(http.StatusServiceUnavailable, "Service Unavailable\n")
			c.Abort()
			return
		}
		if c.Next(); c.Writer.Status() >= http.StatusInternalServerError {
			b.RecordFailure()
		} else {
			b.RecordSuccess()
		}
	}
}

// peerStack is the fastest limiter, cache and breaker of the peers. As with ours, the
// breaker stands behind the cache, so a hit doesn't pay for it.
func peerStack(o *origin, cache gin.HandlerFunc, b failsafeBreaker) http.Handler {
	return onGin(o, ginHttprate(), cache, ginFailsafe(b))
}

var errOrigin = errors.New("the origin failed")

func gobreakerOver(next http.Handler) http.Handler {
	b := gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := b.Execute(func() (_ struct{}, err error) {
			watched := &statusWriter{ResponseWriter: w}
			if next.ServeHTTP(watched, r); watched.status >= http.StatusInternalServerError {
				err = errOrigin
			}
			return struct{}{}, err
		})
		if errors.Is(err, gobreaker.ErrOpenState) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

// statusWriter is the least that lets a breaker see a 5xx.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}
