package middleware

import (
	"crypto/tls"
	"fmt"
	"net/http"
)

// A Page describes a GET that no client is making, for a warm-up or an explanation.
// Scheme, host and forwarding fields are part of a key, so give them as the server
// sees them: behind a proxy that ends TLS, that is http and X-Forwarded-Proto.
type Page struct {
	// URL is absolute.
	URL string `json:"url"`
	// Header holds any fields that the key or the response depends on.
	Header http.Header `json:"header,omitempty"`
}

func (p Page) request() (*http.Request, error) {
	u, err := ParseURL(p.URL)
	if err != nil {
		return nil, err
	}
	if u.Host == "" {
		return nil, fmt.Errorf("middleware: URL is %.200q: want a scheme and a host, which are part of its key", p.URL)
	}
	r := &http.Request{
		Method: http.MethodGet, URL: u, RequestURI: u.RequestURI(), Host: u.Host, Header: make(http.Header), Body: http.NoBody,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
	}
	for name, lines := range p.Header {
		for _, line := range lines {
			r.Header.Add(name, line)
		}
	}
	if u.Scheme == "https" {
		r.TLS = &tls.ConnectionState{HandshakeComplete: true, ServerName: u.Hostname()}
	}
	u.Scheme, u.Host = "", ""
	return r, nil
}
