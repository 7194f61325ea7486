// Package httpcache holds the rules of a shared HTTP cache (RFC 9111 and RFC 5861)
// as pure functions of headers and a time.
package httpcache

import (
	"strings"
	"time"
)

// maxDelta is what an overflowing delta-seconds counts as (RFC 9111, 1.2.2).
const maxDelta = 1 << 31

// Control is a parsed Cache-Control field. The forms of no-cache and private that
// name fields count as the plain ones, as RFC 9111, 5.2.2 allows.
type Control struct {
	NoStore, NoCache, Private, Public bool
	// MustRevalidate also stands for proxy-revalidate.
	MustRevalidate, MustUnderstand, NoTransform bool

	MaxAge, SMaxAge, StaleWhileRevalidate, StaleIfError Delta
}

// A Delta is a directive's number of seconds. An invalid one is set, and zero.
type Delta struct {
	Value time.Duration
	Set   bool
}

// ParseControl reads the lines of a Cache-Control field. Wherever they are
// malformed or in conflict, it takes the reading that caches least.
func ParseControl(lines []string) Control {
	var c Control
	for _, rest := range lines {
		for rest != "" {
			var name, argument string
			var ok bool
			if name, argument, rest, ok = nextDirective(rest); !ok {
				// An open quote may have swallowed a restriction.
				c.NoStore = true
			}
			c.apply(strings.ToLower(name), argument)
		}
	}
	return c
}

// Semicolons and spaces separate too, so that a mistyped list hides nothing.
const separators = ",; \t"

func nextDirective(s string) (name, argument, rest string, ok bool) {
	name, rest = cutAny(strings.TrimLeft(s, separators), separators+"=")
	rest, hasArgument := strings.CutPrefix(rest, "=")
	if !hasArgument {
		return name, "", rest, true
	}
	if !strings.HasPrefix(rest, `"`) {
		argument, rest = cutAny(rest, separators)
		return name, argument, rest, true
	}
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case '"':
			return name, rest[1:i], rest[i+1:], true
		}
	}
	return name, "", "", false
}

// cutAny splits s just before the first of chars.
func cutAny(s, chars string) (before, from string) {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

func (c *Control) apply(name, argument string) {
	switch name {
	case "no-store":
		c.NoStore = true
	case "no-cache":
		c.NoCache = true
	case "private":
		c.Private = true
	case "public":
		c.Public = true
	case "must-revalidate", "proxy-revalidate":
		c.MustRevalidate = true
	case "must-understand":
		c.MustUnderstand = true
	case "no-transform":
		c.NoTransform = true
	case "max-age":
		c.MaxAge.lowerTo(argument)
	case "s-maxage":
		c.SMaxAge.lowerTo(argument)
	case "stale-while-revalidate":
		c.StaleWhileRevalidate.lowerTo(argument)
	case "stale-if-error":
		c.StaleIfError.lowerTo(argument)
	}
}

func (d *Delta) lowerTo(argument string) {
	if value := parseDelta(argument); !d.Set || value < d.Value {
		*d = Delta{Value: value, Set: true}
	}
}

// parseDelta returns zero for anything but digits.
func parseDelta(s string) time.Duration {
	var seconds int64
	for _, digit := range []byte(s) {
		if digit < '0' || digit > '9' {
			return 0
		}
		seconds = min(seconds*10+int64(digit-'0'), maxDelta)
	}
	return time.Duration(seconds) * time.Second
}

// Shared reports whether the response declares itself fit for callers other than
// the one who asked.
func (c Control) Shared() bool { return c.Public || c.SMaxAge.Set }
