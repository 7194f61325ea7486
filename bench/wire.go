package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/snowshed/snowshed"
)

func wireRows() []row { return []row{{"wrk/64", overTheWire}} }

// overTheWire sets the full stack against a bare handler, which no middleware can beat.
func overTheWire(s *scene) {
	s.need("wrk")
	t := newTraffic(typical, 1)
	o := t.origin()
	stack := s.shield(snowshed.Config{}).Protect("product", fullStack)(o)
	// The host is part of the key, so wrk must name the one that the pages were filled for.
	t.header.Set("Host", "shop.example")
	sides, script := []side{t.hitting("snowshed", stack, o)}, s.wrkScript(t)
	ours, bare := result{name: "snowshed"}, result{name: "bare net/http"}
	for range *rounds {
		ours.nanos = append(ours.nanos, s.wrk(script, stack))
		bare.nanos = append(bare.nanos, s.wrk(script, t.origin()))
	}
	s.check(sides)
	printRatio(s.name, ours, bare, contest{goal: 0.9})
}

// wrkScript writes the traffic as Lua, with the requests made up in advance.
func (s *scene) wrkScript(t *traffic) string {
	var lua strings.Builder
	for name := range t.header {
		fmt.Fprintf(&lua, "wrk.headers[%q] = %q\n", name, t.header.Get(name))
	}
	lua.WriteString("local paths = {\n")
	for _, step := range t.script[:1<<14] {
		fmt.Fprintf(&lua, "%q,\n", t.pages[step.page].path)
	}
	lua.WriteString(`}
local requests, i = {}, 0
function init() for n, path in ipairs(paths) do requests[n] = wrk.format(nil, path) end end
function request() i = i % #requests + 1 return requests[i] end
`)
	path := filepath.Join(s.TempDir(), "traffic.lua")
	s.must(os.WriteFile(path, []byte(lua.String()), 0o600))
	return path
}

var (
	wrkRate   = regexp.MustCompile(`Requests/sec:\s+([0-9.]+)`)
	wrkErrors = regexp.MustCompile(`Non-2xx|Socket errors`)
)

// wrk returns the nanoseconds per request. A round lasts ten times as long as another
// row's, and at least wrk's one second.
func (s *scene) wrk(script string, h http.Handler) float64 {
	server := httptest.NewServer(h)
	defer server.Close()
	seconds := strconv.Itoa(max(1, int(10*roundTime.Seconds())))
	out, err := exec.CommandContext(context.Background(), "wrk", "-t1", "-c64", "-d"+seconds, "-s", script, server.URL).CombinedOutput()
	match := wrkRate.FindSubmatch(out)
	if err != nil || match == nil || wrkErrors.Match(out) {
		s.Fatalf("wrk failed (%v):\n%s", err, out)
	}
	perSecond, err := strconv.ParseFloat(string(match[1]), 64)
	s.must(err)
	return 1e9 / perSecond
}
