package snowshed

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/snowshed/snowshed/admin"
	"github.com/snowshed/snowshed/cache"
	"github.com/snowshed/snowshed/middleware"
)

// Admin returns the JSON API and the dashboard, for the requests that have the header
// "Authorization: Bearer <token>". Mount it anywhere outside Protect. To authorise in another
// way, pass the Shield to [admin.New].
//
// Admin panics if the token is empty.
func (s *Shield) Admin(token string) http.Handler {
	return must(admin.New(s, admin.Config{Token: token}))
}

// AuditedPurge is [Shield.Purge] for a purge that a person asks for. It refuses one that can
// match nothing, and lists the others in the audit list and the log. If Redis is away, the
// receipt says so, and there is no error.
func (s *Shield) AuditedPurge(ctx context.Context, p middleware.Purge, reason string) (admin.Receipt, error) {
	if err := errors.Join(s.checkPurge(p), checkReason(reason)); err != nil {
		return admin.Receipt{}, err
	}
	err := s.Purge(ctx, p)
	if err != nil && !errors.Is(err, cache.ErrLocalOnly) {
		return admin.Receipt{}, &admin.FieldError{Field: "body", Err: err}
	}
	what := describePurge(p)
	receipt := s.receipt(what, err == nil)
	s.audit.add(admin.Event{Time: time.Now(), Instance: s.instance, What: what, Reason: reason, Reach: receipt.Reach})
	return receipt, nil
}

func (s *Shield) checkPurge(p middleware.Purge) error {
	if !p.All && len(p.Tags)+len(p.URLs)+len(p.Routes) == 0 {
		return badField("tags", "missing: want tags, urls, routes or all")
	}
	if i := slices.IndexFunc(p.Tags, func(tag string) bool { return strings.TrimSpace(tag) == "" }); i >= 0 {
		return badField("tags", "item %d is empty", i+1)
	}
	for _, url := range p.URLs {
		if _, err := middleware.ParseURL(url); err != nil {
			return &admin.FieldError{Field: "urls", Err: err}
		}
	}
	for _, name := range p.Routes {
		if s.routeNamed(name) == nil {
			return badField("routes", "%w route %.200q", admin.ErrUnknown, name)
		}
	}
	return nil
}

func describePurge(p middleware.Purge) string {
	verb := "purged "
	if p.Soft {
		verb = "soft-purged "
	}
	if p.All {
		return verb + "everything"
	}
	paths := make([]string, len(p.URLs))
	for i, text := range p.URLs {
		u, _ := middleware.ParseURL(text) // checked already
		if paths[i] = u.EscapedPath(); u.RawQuery != "" {
			paths[i] += "?…" // a query may hold a secret
		}
	}
	return verb + strings.Join(slices.Concat(sample("tag", p.Tags), sample("URL", paths), sample("route", p.Routes)), ", ")
}

// sample names the first few of a list, and counts the rest.
func sample(noun string, names []string) (parts []string) {
	const few = 3
	for _, name := range names[:min(len(names), few)] {
		parts = append(parts, fmt.Sprintf("%s %.100q", noun, name))
	}
	if len(names) > few {
		parts = append(parts, fmt.Sprintf("%d more", len(names)-few))
	}
	return parts
}

// receipt confirms a change that is in force here.
func (s *Shield) receipt(what string, shared bool) admin.Receipt {
	switch {
	case len(s.stores) == 0:
		return admin.Receipt{Reach: admin.ReachInstance, Detail: what + ", on this instance, which has no Redis"}
	case !shared:
		return admin.Receipt{Reach: admin.ReachInstance, Detail: what + ", on this instance only: the others follow when Redis is back"}
	}
	return admin.Receipt{Reach: admin.ReachFleet, Detail: what + ", across the fleet"}
}

func (s *Shield) routeNamed(name string) *route {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.routes[name]
}

func badField(field, format string, args ...any) error {
	return &admin.FieldError{Field: field, Err: fmt.Errorf(format, args...)}
}
