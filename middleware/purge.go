package middleware

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/snowshed/snowshed/cache"
)

// A Purge selects entries. An entry is selected if any field selects it.
type Purge struct {
	// Tags selects the entries with any of these tags.
	Tags []string `json:"tags,omitempty"`
	// URLs are paths with their queries, or absolute URLs. Each selects all its
	// variants, on every host and route and for every user.
	URLs []string `json:"urls,omitempty"`
	// Routes selects all entries of these routes or data sources.
	Routes []string `json:"routes,omitempty"`
	// All selects everything.
	All bool `json:"all,omitempty"`
	// Soft marks the entries as stale, so that they serve while they refresh and a large
	// purge is not itself an avalanche.
	Soft bool `json:"soft,omitempty"`
}

// Purge ends the selected entries, as [cache.Cache.Purge] does. If a URL is malformed,
// nothing is purged.
func (c *Cache) Purge(ctx context.Context, p Purge) error {
	targets := make([]string, len(p.URLs))
	for i, text := range p.URLs {
		u, err := ParseURL(text)
		if err != nil {
			return err
		}
		targets[i] = u.RequestURI()
	}
	return c.store.Purge(ctx, cache.Purge{Tags: p.Tags, Groups: p.Routes, Subjects: c.subjects(targets), All: p.All, Soft: p.Soft})
}

// ParseURL parses a URL as purges, warm-ups and explanations take it: a path that starts
// with a slash, or an absolute http or https URL. A fragment is dropped.
func ParseURL(text string) (*url.URL, error) {
	bare, _, _ := strings.Cut(strings.TrimSpace(text), "#")
	u, err := url.ParseRequestURI(bare)
	if err != nil || !strings.HasPrefix(bare, "/") && (u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return nil, fmt.Errorf("middleware: URL is %.200q: want a path that starts with /, or an http or https URL", text)
	}
	u.User = nil
	return u, nil
}

// subjects returns every subject under which some route would store the targets.
func (c *Cache) subjects(targets []string) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var subjects []string
	for _, target := range targets {
		subjects = append(subjects, subjectOf(target, queryFilter{}))
		for _, filter := range c.filters {
			subjects = append(subjects, subjectOf(target, filter))
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

// sameSiteTarget resolves a Location, unless it points to another site.
func sameSiteTarget(r *http.Request, location string) (string, bool) {
	if location == "" {
		return "", false
	}
	base, err := url.ParseRequestURI(targetOf(r))
	if err != nil {
		return "", false
	}
	u, err := base.Parse(location)
	if err != nil || u.Host != "" && !strings.EqualFold(u.Host, r.Host) && !strings.EqualFold(u.Host, r.Header.Get("X-Forwarded-Host")) {
		return "", false
	}
	return u.RequestURI(), true
}
