package snowshedtest

import (
	"context"
	"errors"
	"net"
	"sync"
)

var errCut = errors.New("snowshedtest: the link is cut")

// A Link is a network path that can fail. Give its Dial to a client, as the Dialer of go-redis's
// options. The zero Link is whole, and safe for concurrent use.
type Link struct {
	mu     sync.Mutex
	cut    bool
	frozen bool
	conns  map[*linkConn]struct{}
}

// Dial connects as [net.Dialer.DialContext] does, unless the link is cut.
func (l *Link) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	inner, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		_ = inner.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: errCut}
	}
	if l.conns == nil {
		l.conns = make(map[*linkConn]struct{})
	}
	conn := &linkConn{Conn: inner, link: l}
	l.conns[conn] = struct{}{}
	return conn, nil
}

// Cut breaks every connection and refuses new ones, as if the server had died.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
	l.breakAll()
}

// Freeze keeps connections open and accepts new ones, but lets nothing through, as if the server had hung.
func (l *Link) Freeze() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen = true
}

// Heal undoes Cut and Freeze. Connections that were frozen have lost bytes, so it breaks them.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.frozen {
		l.breakAll()
	}
	l.cut, l.frozen = false, false
}

func (l *Link) breakAll() {
	for conn := range l.conns {
		_ = conn.Conn.Close()
	}
	clear(l.conns)
}

func (l *Link) isFrozen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.frozen
}

type linkConn struct {
	net.Conn
	link *Link
}

func (c *linkConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if !c.link.isFrozen() {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *linkConn) Write(p []byte) (int, error) {
	if c.link.isFrozen() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *linkConn) Close() error {
	c.link.mu.Lock()
	delete(c.link.conns, c)
	c.link.mu.Unlock()
	return c.Conn.Close()
}
