package middleware

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// unixPeer is the key of peers that have no IP address, and their name among
// the trusted proxies.
const unixPeer = "unix"

// ClientAddress returns a function that names the client of a request by its
// IPv4 address or its IPv6 /64 network, for use as a rate limit's key.
//
// The client is the peer, unless the peer is one of trustedProxies: addresses,
// CIDR ranges, or "unix" for a Unix socket. Then X-Forwarded-For is read from
// the right, and the client is the first address that is not a trusted proxy.
// What stands to the left of it is the client's own word, and is never read.
// Peers without an IP address share the key "unix".
func ClientAddress(trustedProxies ...string) (func(*http.Request) string, error) {
	var p proxies
	for _, entry := range trustedProxies {
		if err := p.add(entry); err != nil {
			return nil, err
		}
	}
	return p.clientKey, nil
}

type proxies struct {
	networks []netip.Prefix
	unix     bool
}

func (p *proxies) add(entry string) error {
	if entry == unixPeer {
		p.unix = true
		return nil
	}
	network, err := netip.ParsePrefix(entry)
	if addr, addrErr := netip.ParseAddr(entry); addrErr == nil {
		network, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("middleware: trusted proxy %q: want an IP address, a CIDR range or %q", entry, unixPeer)
	}
	if addr := network.Addr(); addr.Is4In6() && network.Bits() >= 96 {
		network = netip.PrefixFrom(addr.Unmap(), network.Bits()-96)
	}
	p.networks = append(p.networks, network)
	return nil
}

func (p *proxies) trust(h hop) bool {
	if !h.addr.IsValid() {
		return p.unix
	}
	return slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(h.addr) })
}

func (p *proxies) clientKey(r *http.Request) string {
	client := parseHop(r.RemoteAddr)
	if p.trust(client) {
		client = p.behind(client, r.Header["X-Forwarded-For"])
	}
	return client.key()
}

// behind walks from a trusted proxy towards the client. At an entry that is no
// address the trail ends, and the last proxy stands for its client.
func (p *proxies) behind(nearest hop, forwardedFor []string) hop {
	for _, list := range slices.Backward(forwardedFor) {
		for list != "" {
			comma := strings.LastIndexByte(list, ',')
			entry := strings.Trim(list[comma+1:], " \t")
			list = list[:max(comma, 0)]
			if entry == "" {
				continue // RFC 9110, section 5.6.1.2
			}
			next := parseHop(entry)
			if !next.addr.IsValid() {
				return nearest
			}
			if nearest = next; !p.trust(nearest) {
				return nearest
			}
		}
	}
	return nearest
}

// A hop is one party on a request's way. Its zero value has no IP address.
type hop struct {
	addr netip.Addr
	ipv4 string // the address as it was written, if that was plain IPv4
}

// parseHop reads an address with or without a port.
func parseHop(text string) hop {
	host := withoutPort(text)
	addr, err := netip.ParseAddr(host)
	switch {
	case err != nil:
		return hop{}
	case addr.Is4():
		return hop{addr, host} // netip accepts one spelling of each IPv4 address
	default:
		return hop{addr: addr.Unmap().WithZone("")}
	}
}

// withoutPort does the work of net.SplitHostPort, which would allocate an
// error for each address that has no port.
func withoutPort(text string) string {
	if rest, ok := strings.CutPrefix(text, "["); ok {
		host, _, _ := strings.Cut(rest, "]")
		return host
	}
	if colon := strings.IndexByte(text, ':'); colon >= 0 && colon == strings.LastIndexByte(text, ':') {
		return text[:colon]
	}
	return text
}

func (h hop) key() string {
	switch {
	case h.ipv4 != "":
		return h.ipv4
	case h.addr.Is4():
		return h.addr.String()
	case h.addr.Is6():
		var text [len("ffff:ffff:ffff:ffff::/64")]byte
		return string(netip.PrefixFrom(h.addr, 64).Masked().AppendTo(text[:0]))
	default:
		return unixPeer
	}
}
