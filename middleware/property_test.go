package middleware_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/snowshed/snowshed/internal/httpcache"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// A resource is a random handler that keeps HTTP's rules: its response depends on the URL,
// on the fields that it lists in Vary and, unless it is public, on the caller.
type resource struct {
	status, size, writes    int
	control, vary           string
	cookie, etag, flush     bool
	validates, sniffed, tag bool
	// changes holds the time of each version, and wrote the latest that a client wrote.
	changes []time.Time
	wrote   int
}

func newResource(random *rand.Rand) *resource {
	return &resource{
		status: pick(random, 200, 200, 200, 200, 200, 203, 301, 302, 403, 404),
		size:   pick(random, 0, 10, 1500, 5000, 70_000), writes: 1 + random.IntN(3),
		control: pick(random, "", "", "", "max-age=20", "public, max-age=20", "s-maxage=20", "max-age=0", "no-cache", "no-store", "private"),
		vary:    pick(random, "", "", "X-Theme", "Accept-Language, X-Theme", "*"),
		cookie:  random.IntN(8) == 0, etag: random.IntN(2) == 0, flush: random.IntN(4) == 0,
		validates: random.IntN(2) == 0, sniffed: random.IntN(4) == 0, tag: random.IntN(2) == 0,
		changes: []time.Time{time.Now()},
	}
}

func (res *resource) respond(w http.ResponseWriter, r *http.Request, version int) {
	content := fmt.Sprint(version, r.Host, r.RequestURI, r.Header["X-Forwarded-Proto"])
	for name := range httpcache.Members([]string{res.vary}) {
		content += fmt.Sprint(r.Header[name])
	}
	if !httpcache.ParseControl([]string{res.control}).Shared() {
		content += fmt.Sprint(r.Header["Authorization"], r.Header["Cookie"], r.Header["X-Api-Key"])
	}
	for name, value := range map[string]string{"Cache-Control": res.control, "Vary": res.vary, "X-Version": strconv.Itoa(version)} {
		if value != "" {
			w.Header().Set(name, value)
		}
	}
	for name, set := range map[string]bool{"Set-Cookie": res.cookie, "Etag": res.etag, "Cache-Tag": res.tag} {
		if set {
			w.Header().Set(name, strconv.Quote(strings.ReplaceAll(content, " ", "")))
		}
	}
	if !res.sniffed {
		w.Header().Set("Content-Type", "text/html")
	}
	if res.validates && res.etag && res.status == http.StatusOK && r.Header.Get("If-None-Match") == w.Header().Get("Etag") {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	w.WriteHeader(res.status)
	for range res.writes {
		io.WriteString(w, content+strings.Repeat(".", res.size))
		if res.flush {
			http.NewResponseController(w).Flush()
		}
	}
}

// allowedAge is how long ago a version that is served may have been replaced.
func (res *resource) allowedAge() time.Duration {
	control := httpcache.ParseControl([]string{res.control})
	switch {
	case control.NoCache || control.NoStore || control.Private || res.cookie || res.vary == "*":
		return 0
	case res.control != "":
		return max(control.MaxAge.Value, control.SMaxAge.Value)
	}
	return 70*time.Second + time.Minute // the jittered TTL, and one more while refreshing
}

func randomRequest(random *rand.Rand) *http.Request {
	r := request(pick(random, "GET", "GET", "GET", "GET", "HEAD"), pick(random, "/a", "/b", "/c", "/a?q=1", "https://other.example/a"))
	for _, choices := range [][]string{
		{"Accept-Encoding", "gzip", "gzip, br", "br"}, {"X-Theme", "dark", "light"}, {"Accept-Language", "en", "fr"},
		{"X-Forwarded-Proto", "https"}, {"Cache-Control", "no-cache", "no-store"},
		{pick(random, "Authorization", "Cookie", "X-Api-Key"), "ann", "bob"},
	} {
		if random.IntN(4) == 0 {
			r.Header.Set(choices[0], pick(random, choices[1:]...))
		}
	}
	return r
}

// theirs returns a header without what the cache is allowed to add or change.
func theirs(a answer, res *resource) http.Header {
	header := a.header.Clone()
	vary := slices.DeleteFunc(slices.Sorted(httpcache.Members(header["Vary"])), func(name string) bool { return name == "Accept-Encoding" })
	header["Vary"], header["Etag"] = vary, []string{strings.TrimPrefix(header.Get("Etag"), "W/")}
	for name, ours := range map[string]bool{
		"Age": true, "Cache-Status": true, "Content-Length": true, "Content-Encoding": true, "Cache-Tag": true,
		"Etag": !res.etag, "Content-Type": res.sniffed, "Cache-Control": strings.Contains(header.Get("Cache-Status"), "stale-"),
	} {
		if ours {
			delete(header, name)
		}
	}
	return header
}

func TestTheCacheChangesNothingButAgeAndItsOwnFields(t *testing.T) {
	var requests, hits int
	for seed := range uint64(60) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			resources := map[string]*resource{"/a": newResource(random), "/b": newResource(random), "/c": newResource(random)}
			s := layout{route: minute, rootless: seed%2 == 0}.build(t, func(w http.ResponseWriter, r *http.Request) {
				if res := resources[r.URL.Path]; r.Method != http.MethodPut {
					res.respond(w, r, len(res.changes)-1)
				}
			})
			for range 150 {
				time.Sleep(pick(random, time.Millisecond, time.Millisecond, time.Second, 15*time.Second))
				r := randomRequest(random)
				res := resources[r.URL.Path]
				if change := random.IntN(12); change < 2 {
					if res.changes = append(res.changes, time.Now()); change == 0 && r.URL.Path != "/a" {
						ask(s, request("PUT", r.URL.Path))
						res.wrote = len(res.changes) - 1
					}
				}
				got := ask(s, r)
				compare(t, got, r, res)
				if requests++; strings.Contains(got.header.Get("Cache-Status"), "hit") {
					hits++
				}
				synctest.Wait()
			}
		})
	}
	if hits < requests/10 {
		t.Errorf("only %d of %d requests were hits, which proves little", hits, requests)
	}
}

func compare(t *testing.T, got answer, r *http.Request, res *resource) {
	t.Helper()
	version := must(strconv.Atoi(got.header.Get("X-Version")))
	if version < res.wrote || version < len(res.changes)-1 && time.Since(res.changes[version+1]) >= res.allowedAge() {
		t.Fatalf("%s %s: version %d is too old for %+v", r.Method, r.URL, version, res)
	}
	want := ask(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { res.respond(w, r, version) }), r)
	if r.Method == http.MethodHead {
		got.body, want.body = "", ""
	}
	want.header["Cache-Status"] = got.header["Cache-Status"]
	if got.want(t, want.status, want.body); !maps.EqualFunc(theirs(got, res), theirs(want, res), slices.Equal) {
		t.Fatalf("%s %s %v: got %v, want %v", r.Method, r.URL, r.Header, got.header, want.header)
	}
	if got.wantHeader(t, "Cache-Tag", ""); got.header.Get("Content-Encoding") != "" && !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		t.Fatalf("%v got gzip", r.Header)
	}
}
