package middleware

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/internal/expiry"
)

const defaultMaxBytes = 4 << 20

// CacheConfig configures a [Cache].
type CacheConfig struct {
	// Store holds the entries. Required.
	Store *cache.Cache
	// Root is the application's outermost handler, through which refreshes and
	// warm-ups are replayed. Nil means the handler of the [http.Server] that a
	// request came through.
	Root http.Handler
	// Logger reports panics that the ladder has hidden. Nil means [slog.Default].
	Logger *slog.Logger
}

// RouteConfig configures the caching of one route.
type RouteConfig struct {
	// Name keeps the route's entries apart, and selects them in a purge. Required.
	Name string
	// TTL is how long a response stays fresh, before jitter, unless it says so
	// itself. Zero stores only what the response's own header allows.
	TTL time.Duration
	// Timeout is the deadline of a fill. Zero means ten seconds.
	Timeout time.Duration
	// Stats counts the route's outcomes. Nil means that nothing does.
	Stats *Stats

	CacheOptions
}

// CacheOptions fine-tune the caching of a route. The zero value is safe in front of
// any handler.
type CacheOptions struct {
	// Jitter is the most that is added to the TTL at random. Zero means a sixth of
	// the TTL, and a negative value none.
	Jitter time.Duration
	// StaleWhileRefreshing is for how long after its TTL an entry serves while a
	// refresh runs. Zero means one more TTL, and a negative value never.
	StaleWhileRefreshing time.Duration
	// StaleOnFailure is for how long it serves when the handler fails or is out of
	// reach. Zero means the longer of the TTL and ten minutes, and a negative value never.
	StaleOnFailure time.Duration
	// NeverExpire lets entries serve at any age. Past the TTL, a request still starts
	// a refresh, and a purge still ends them.
	NeverExpire bool
	// MaxOffline bounds how long entries serve while purges can't be heard, because
	// Redis is out of reach. Zero means for their whole lifetimes. At least a second.
	MaxOffline time.Duration

	// Public declares that every caller gets the same response, so that requests
	// with cookies or credentials share entries too.
	Public bool
	// Scope names the user whose own entries a request reads and writes. It must
	// come from verified credentials. Nil or "" means no such entries.
	Scope func(*http.Request) string
	// IdentifyingHeaders are request fields that identify a caller although their
	// names don't say so.
	IdentifyingHeaders []string
	// HarmlessHeaders are request fields that don't affect the response although their
	// names suggest a caller, such as a secret that a CDN adds to every request.
	HarmlessHeaders []string
	// IgnoreCookies are cookies, such as those of analytics, that identify nobody and
	// that a fill never sees. A name that ends in * is a prefix.
	IgnoreCookies []string

	// QueryAllow lists the only query parameters that count, and QueryIgnore those
	// that don't. A name that ends in * is a prefix. The handler sees only those that
	// count. With neither, all do.
	QueryAllow, QueryIgnore []string
	// SortQuery makes the order of parameters irrelevant.
	SortQuery bool
	// KeyHeaders are request fields to add to the key. They no longer identify a caller.
	KeyHeaders []string
	// Key returns text to add to the key, such as a device class. Nil adds none.
	Key func(*http.Request) string
	// Version is part of the key. Change it to leave a deployment's entries behind.
	Version string

	// CacheControl replaces the Cache-Control of stored responses toward browsers and
	// proxies, whose copies no purge reaches. Empty keeps the handler's.
	CacheControl string
	// ExposeTags sends Cache-Tag on to clients, for a CDN that purges by it.
	ExposeTags bool
	// NoGzip keeps entries from being compressed.
	NoGzip bool
	// MaxBytes bounds a stored body. A larger one streams through. Zero means 4 MiB.
	MaxBytes int
	// HotHandler answers in place of the handler, as a fallback does, for a hot key
	// whose response can't be cached. Nil holds such keys to a share of the budget.
	HotHandler http.Handler
}

func (cfg *RouteConfig) rule() expiry.Rule {
	return expiry.Rule{
		TTL: cfg.TTL, Jitter: cfg.Jitter, NeverExpire: cfg.NeverExpire,
		WhileRefreshing: cfg.StaleWhileRefreshing, OnFailure: cfg.StaleOnFailure,
	}
}

func (cfg *RouteConfig) validate() error {
	switch {
	case cfg.Name == "" || hasControl(cfg.Name):
		return fmt.Errorf("field Name is %q: want printable text", cfg.Name)
	case hasControl(cfg.Version):
		return fmt.Errorf("field Version is %q: want printable text", cfg.Version)
	case hasControl(cfg.CacheControl):
		return fmt.Errorf("CacheControl is %q: want printable text", cfg.CacheControl)
	case cfg.Timeout < 0 || cfg.Timeout > expiry.Forever:
		return fmt.Errorf("field Timeout is %v: want from 0 to 50 years", cfg.Timeout)
	case cfg.MaxOffline != 0 && cfg.MaxOffline < time.Second:
		return fmt.Errorf("MaxOffline is %v: want 0, or at least 1s", cfg.MaxOffline)
	case cfg.MaxBytes < 0:
		return fmt.Errorf("MaxBytes is %d: want 0 or more", cfg.MaxBytes)
	case cfg.Public && cfg.Scope != nil:
		return errors.New("both Public and Scope are set: want one at most")
	case len(cfg.QueryAllow) > 0 && len(cfg.QueryIgnore) > 0:
		return errors.New("both QueryAllow and QueryIgnore are set: want one at most")
	}
	return errors.Join(cfg.rule().Validate(),
		checkFieldNames("IdentifyingHeaders", cfg.IdentifyingHeaders),
		checkFieldNames("HarmlessHeaders", cfg.HarmlessHeaders),
		checkFieldNames("KeyHeaders", cfg.KeyHeaders))
}

func hasControl(s string) bool { return strings.ContainsFunc(s, unicode.IsControl) }

// checkFieldNames catches a name that could never match, and so would protect nothing.
func checkFieldNames(option string, names []string) error {
	for _, name := range names {
		if name == "" || hasControl(name) || strings.ContainsAny(name, " :,*") {
			return fmt.Errorf("%s holds %q: want the whole name of one header field", option, name)
		}
	}
	return nil
}

func canonical(lists ...[]string) []string {
	names := slices.Concat(lists...)
	for i, name := range names {
		names[i] = http.CanonicalHeaderKey(name)
	}
	return names
}
