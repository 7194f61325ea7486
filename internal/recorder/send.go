package recorder

import (
	"maps"
	"net/http"
	"strings"
)

// inform passes on a 1xx response with the handler's header as it stands.
func (r *Recorder) inform(status int) {
	if r.live == nil {
		r.client.WriteHeader(status)
		return
	}
	header := r.client.Header()
	before := maps.Clone(header)
	r.apply(r.live)
	// This key makes HTTP/2 copy the header, which it may still be reading when we go on.
	header["Transfer-Encoding"] = nil
	r.client.WriteHeader(status)
	restore := func(name string) {
		if delete(header, name); before[name] != nil {
			header[name] = before[name]
		}
	}
	restore("Transfer-Encoding")
	for c := range r.changes(r.live) {
		restore(c.name)
	}
}

// adopt gives the client's writer the handler's header, and sends nothing.
func (r *Recorder) adopt() {
	if r.live != nil {
		r.apply(r.Final())
		r.listener.Sending(r.status, r.client.Header())
	}
}

func (r *Recorder) commit() {
	if !r.committed {
		r.committed = true
		r.adopt()
		r.client.WriteHeader(r.status)
	}
}

// forward sends what has been recorded so far, without waiting for the client.
func (r *Recorder) forward() error {
	if r.pump == nil {
		if !r.enter(public) {
			return http.ErrHandlerTimeout
		}
		r.commit()
		r.pump = &pump{client: r.client}
	}
	r.pump.push(r.body)
	return nil
}

// stream gives up holding, and sends what was held.
func (r *Recorder) stream() error {
	if !r.enter(public) {
		return http.ErrHandlerTimeout
	}
	r.listener.Streaming()
	r.streaming = true
	return r.drain()
}

func (r *Recorder) drain() (err error) {
	r.commit()
	if unsent := r.body[r.Settle():]; len(unsent) > 0 {
		_, err = r.client.Write(unsent)
	}
	r.body, r.pump = nil, nil
	return err
}

// Settle waits until the client's writer is no longer in use by another goroutine,
// and returns how much of the body it has been given.
func (r *Recorder) Settle() int {
	if r.pump == nil {
		return 0
	}
	return r.pump.wait()
}

// Send gives the client all that is still held, as the handler wrote it. If the
// handler wrote nothing, outer middleware still can, even through the Recorder.
func (r *Recorder) Send() {
	switch {
	case r.live == nil:
	case r.status == 0:
		r.adopt()
		r.live, r.streaming = nil, true
	default:
		_ = r.drain() // the client has left
		for name, lines := range r.live {
			if r.isTrailer(name) {
				r.client.Header()[name] = lines
			}
		}
	}
}

// HasTrailers reports whether the handler has declared or set any.
func (r *Recorder) HasTrailers() bool {
	for name := range r.live {
		if name == "Trailer" || strings.HasPrefix(name, http.TrailerPrefix) {
			return true
		}
	}
	return false
}
