package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// sampled is how many answers a check reads in full.
const sampled = 200

// answering is a side whose every answer must have this status, and these header fields.
func (t *traffic) answering(name string, h http.Handler, status int, fields ...string) side {
	return side{
		name: name,
		start: func() func() bool {
			v := t.visitor()
			return func() bool {
				v.ask(h, v.next())
				return v.w.status == status
			}
		},
		check: func() error {
			v := t.visitor()
			v.ask(h, v.next())
			for _, field := range fields {
				if v.w.header.Get(field) == "" {
					return fmt.Errorf("the answer has no %s", field)
				}
			}
			return nil
		},
	}
}

// hitting is a side that has been filled with every page, and must never call its origin again.
func (t *traffic) hitting(name string, h http.Handler, o *origin) side {
	v := t.visitor()
	for id := range t.pages {
		v.ask(h, step{page: int32(id)})
	}
	filled := o.calls.Load()
	s := t.answering(name, h, http.StatusOK)
	s.check = func() error {
		return cmp.Or(t.checkBodies(h), checkCalls(o, filled))
	}
	return s
}

// passing is a side whose every request must reach its origin.
func (t *traffic) passing(name string, h http.Handler, o *origin) side {
	var requests atomic.Int64
	counted := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		h.ServeHTTP(w, r)
	})
	s := t.answering(name, counted, http.StatusOK)
	s.check = func() error {
		return cmp.Or(t.checkBodies(counted), checkCalls(o, requests.Load()))
	}
	return s
}

func checkCalls(o *origin, want int64) error {
	if calls := o.calls.Load(); calls != want {
		return fmt.Errorf("the origin was called %d times: want %d", calls, want)
	}
	return nil
}

func (t *traffic) checkBodies(h http.Handler) error {
	v := t.visitor()
	for range min(sampled, len(t.pages)) {
		s := v.next()
		body, err := v.read(h, s)
		if err != nil || !bytes.Equal(body, t.pages[s.page].body) {
			return fmt.Errorf("%s: status %d with the wrong %d bytes (error: %w)", v.r.RequestURI, v.w.status, len(body), err)
		}
	}
	return nil
}

// read returns an answer's body, which must be in gzip if the request allows that.
func (v *visitor) read(h http.Handler, s step) ([]byte, error) {
	v.w.keep = new(bytes.Buffer)
	v.ask(h, s)
	if v.header.Get("Accept-Encoding") == "" {
		return v.w.keep.Bytes(), nil
	}
	unzipped, err := gzip.NewReader(v.w.keep)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unzipped)
}

// calling is a side that needs no request.
func calling(name string, operation func() bool) side {
	return side{name: name, start: func() func() bool { return operation }}
}
