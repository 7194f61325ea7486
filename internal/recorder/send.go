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
	outer := maps.Clone(header)
	replace(header, r.live)
	r.client.WriteHeader(status)
	replace(header, outer)
}

func replace(header, with http.Header) {
	clear(header)
	maps.Copy(header, with)
}

// Adopt gives the client's writer the handler's header, and sends nothing.
func (r *Recorder) Adopt() {
	if r.live != nil {
		replace(r.client.Header(), r.Final())
		r.listener.Sending(r.status, r.client.Header())
	}
}

func (r *Recorder) commit() {
	if !r.committed {
		r.committed = true
		r.Adopt()
		r.client.WriteHeader(r.status)
	}
}

// forward sends what has been recorded so far, without waiting for the client.
func (r *Recorder) forward() {
	if r.pump == nil {
		r.commit()
		r.pump = &pump{client: r.client}
	}
	r.pump.push(r.body)
}

// stream gives up holding, and sends what was held.
func (r *Recorder) stream() error {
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
// handler wrote nothing, outer middleware still can.
func (r *Recorder) Send() {
	switch {
	case r.live == nil:
	case r.status == 0:
		r.Adopt()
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
