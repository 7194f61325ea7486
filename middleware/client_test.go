package middleware_test

import (
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/snowshed/snowshed/middleware"
)

func clientAddress(tb testing.TB, trusted ...string) func(peer string, forwardedFor ...string) string {
	tb.Helper()
	key, err := middleware.ClientAddress(trusted...)
	if err != nil {
		tb.Fatal(err)
	}
	return func(peer string, forwardedFor ...string) string {
		return key(&http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": forwardedFor}})
	}
}

func TestClientAddressIsThePeerWhenNoProxyIsTrusted(t *testing.T) {
	key := clientAddress(t)
	for peer, want := range map[string]string{
		"192.0.2.1:1234":            "192.0.2.1",
		"192.0.2.1":                 "192.0.2.1",
		"[::ffff:192.0.2.1]:1234":   "192.0.2.1",
		"::ffff:c000:201":           "192.0.2.1",
		"[2001:db8:1:2:3:4:5:6]:80": "2001:db8:1:2::/64",
		"[2001:DB8:1:2::9]":         "2001:db8:1:2::/64",
		"2001:db8:1:3::1":           "2001:db8:1:3::/64",
		"[fe80::1%eth0]:80":         "fe80::/64",
		"@":                         "unix",
		"":                          "unix",
		"/run/shop.sock":            "unix",
	} {
		if got := key(peer, "198.51.100.7"); got != want {
			t.Errorf("peer %q: got %q, want %q", peer, got, want)
		}
	}
}

func TestClientAddressReadsForwardedForOnlyThroughTrustedProxies(t *testing.T) {
	key := clientAddress(t, "10.0.0.0/8", "2001:db8::1", "::ffff:172.16.0.0/112", "fe80::1%eth0", "unix")
	for _, c := range []struct {
		name, peer   string
		forwardedFor []string
		want         string
	}{
		{"untrusted peer", "192.0.2.1:1", []string{"198.51.100.7"}, "192.0.2.1"},
		{"neighbour of a trusted address", "[2001:db8::2]:1", []string{"198.51.100.7"}, "2001:db8::/64"},
		{"no header", "10.0.0.1:1", nil, "10.0.0.1"},
		{"the client's own entries", "10.0.0.1:1", []string{"10.9.9.9, 203.0.113.5, 198.51.100.7"}, "198.51.100.7"},
		{"a chain", "[2001:db8::1]:1", []string{"198.51.100.7,\t172.16.0.9, 10.0.0.2"}, "198.51.100.7"},
		{"several lines", "10.0.0.1:1", []string{"203.0.113.5", "198.51.100.7", "10.0.0.2"}, "198.51.100.7"},
		{"empty entries", "10.0.0.1:1", []string{",198.51.100.7, ,", ""}, "198.51.100.7"},
		{"a port", "10.0.0.1:1", []string{"198.51.100.7:4711"}, "198.51.100.7"},
		{"IPv6 with a port", "10.0.0.1:1", []string{"[2001:db8:5::7]:4711"}, "2001:db8:5::/64"},
		{"a mapped peer", "[::ffff:10.0.0.1]:1", []string{"198.51.100.7"}, "198.51.100.7"},
		{"a peer with a zone", "[fe80::1%eth0]:1", []string{"198.51.100.7"}, "198.51.100.7"},
		{"a Unix socket", "@", []string{"198.51.100.7"}, "198.51.100.7"},
		{"no address", "10.0.0.1:1", []string{"203.0.113.5, unknown, 10.0.0.2"}, "10.0.0.2"},
		{"only proxies", "10.0.0.1:1", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
	} {
		if got := key(c.peer, c.forwardedFor...); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestClientAddressNamesABadProxy(t *testing.T) {
	for _, entry := range []string{"", "proxy.example", "10.0.0.0/33", "10.0.0.1:80", "10.0.0.1, 10.0.0.2"} {
		if _, err := middleware.ClientAddress("10.0.0.1", entry); err == nil || !strings.Contains(err.Error(), strconv.Quote(entry)) {
			t.Errorf("%q: got error %v", entry, err)
		}
	}
}

func TestClientAddressAllocatesNothingForIPv4(t *testing.T) {
	key, err := middleware.ClientAddress("10.0.0.0/8")
	if err != nil {
		t.Fatal(err)
	}
	for _, peer := range []string{"192.0.2.1:1", "192.0.2.1", "10.0.0.1:1"} {
		r := &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": {"198.51.100.7, 10.0.0.2"}}}
		if got := testing.AllocsPerRun(100, func() { key(r) }); got != 0 {
			t.Errorf("peer %s: %v allocations", peer, got)
		}
	}
}

func FuzzClientAddress(f *testing.F) {
	f.Add("10.0.0.1:80", "198.51.100.7, [::1]:80,,10.0.0.2")
	f.Add("[fe80::1%a]:1", "unknown")
	key := clientAddress(f, "10.0.0.0/8", "unix")
	f.Fuzz(func(t *testing.T, peer, header string) {
		got := key(peer, header)
		addr, _ := netip.ParseAddr(got)
		network, _ := netip.ParsePrefix(got)
		canonical := addr.Is4() && addr.String() == got || network.Bits() == 64 && network.Masked().String() == got
		if !canonical && got != "unix" {
			t.Errorf("got the key %q", got)
		}
		if got := key("192.0.2.1:1", header); got != "192.0.2.1" {
			t.Errorf("an untrusted peer chose the key %q", got)
		}
		if got := key("10.0.0.1:1", header+", 192.0.2.1"); got != "192.0.2.1" {
			t.Errorf("a client behind a proxy chose the key %q", got)
		}
	})
}
