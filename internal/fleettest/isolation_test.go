package fleettest_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/snowshed/snowshed/internal/redistest"
	"github.com/snowshed/snowshed/middleware"
)

func TestTwoApplicationsOnOneRedisStayApart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("set", "shopping", "somebody else's")
	// Redis itself refuses, and logs, whatever an application does outside its prefix.
	join := func(prefix string) (*fleet, *instance) {
		server.Do("acl", "setuser", prefix, "on", ">password", "~"+prefix+"|*", "&"+prefix+"|*", "+@all", "-flushall", "-flushdb", "-keys", "-scan")
		f := newFleet(t)
		f.config.Prefix, f.products.Rate = prefix, "3-H"
		return f, f.join(url("redis://" + prefix + ":password@" + server.Addr))
	}
	_, shop := join("shop")
	f, other := join("shop2")
	f.write(product(1))

	shop.expect(product(1), 0, fromHandler)
	awaitEntries(t, 1, server)
	other.expect(product(1), 1, fromHandler)
	shop.post(product(1))
	shop.purge(middleware.Purge{All: true})
	shop.expect(product(1), 1, fromHandler)
	if got := shop.get(product(1)); got.status != http.StatusTooManyRequests {
		t.Errorf("the fourth request got %v", got)
	}
	other.catchUp()
	other.expect(product(1), 1, fromLocal)

	_, _ = shop.Close(), other.Close()
	if refused, _ := server.Do("acl", "log").Slice(); len(refused) > 0 {
		t.Errorf("Redis refused %v", refused)
	}
	if got := server.Do("get", "shopping").Val(); got != "somebody else's" {
		t.Errorf("a key outside the prefix holds %v", got)
	}
}

func TestTwoRoutesKeepTheirOwnEntriesAndQuotas(t *testing.T) {
	t.Parallel()
	f, server := newFleet(t), redistest.Start(t)
	f.products.Rate = "2-H"
	a, b := f.join(server), f.join(server)
	// The same URL, under another route.
	preview := *b
	preview.handler = b.Protect("preview", f.products)(f.origin)

	a.expect(product(1), 0, fromHandler)
	f.write(product(1))
	b.expect(product(1), 0, fromRedis)
	if got := b.get(product(1)); got.status != http.StatusTooManyRequests {
		t.Errorf("the third request got %v", got)
	}
	preview.expect(product(1), 1, fromHandler)
	b.purge(middleware.Purge{Routes: []string{"product"}})
	preview.expect(product(1), 1, fromLocal)
}

func TestSecretsAppearNowhereInRedis(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	f, server := newFleet(t), redistest.Start(t, "--rdbcompression", "no")
	f.afterRead = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Vary", "X-Flavour") }
	f.products.Cache.Scope = func(r *http.Request) string { return r.Header.Get("Authorization") }
	f.articles.Rate, f.articles.RateKey = "1000-H", func(*http.Request) string { return "key-" + secret }
	a, b := f.join(server), f.join(server)

	for path, header := range map[string][]string{
		product(1): {"Authorization", "user-" + secret},
		article(1): {"X-Flavour", "flavour-" + secret},
	} {
		for range 300 { // which makes it a hot key
			a.get(path, header...)
		}
		if got := b.get(path, header...); !got.came(fromRedis) {
			t.Errorf("%s: got %v, want it from Redis", path, got)
		}
	}
	_, _ = a.Close(), b.Close()

	var contents strings.Builder
	for _, key := range keys(server, nil) {
		dump, _ := server.Client().Dump(t.Context(), key).Result() // it may have expired
		contents.WriteString(key + "\n" + dump + "\n")
	}
	for text, want := range map[string]bool{secret: false, product(1) + " 0": true, article(1) + " 0": true, "shop|quota:": true} {
		if strings.Contains(contents.String(), text) != want {
			t.Errorf("%q is in Redis: %v", text, !want)
		}
	}
}
