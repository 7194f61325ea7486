// Package recorder stands between a handler and its client. It can hold a
// response back until it is known to be whole and good, without delaying a stream.
package recorder

import (
	"bufio"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
)

// relayLimit is how much of a response that nobody keeps is held back, so that the
// origin's work on most ends before a slow client can prolong it.
const relayLimit = 64 << 10

// A Plan says what to do with a response's body.
type Plan uint8

// The plans. A body that outgrows its limit becomes a stream under each but Discard.
const (
	// Relay holds a little, and makes a stream of a body that is flushed.
	Relay Plan = iota
	// Record keeps the whole body, and passes on whatever is flushed.
	Record
	// Withhold keeps the whole body, and ignores flushes.
	Withhold
	// Discard drops the body, because something else will be sent.
	Discard
)

// A Listener steers a [Recorder]. Its methods run on the handler's goroutine.
type Listener interface {
	// Plan is called with the final status, once [Recorder.Hold] has been. The limit
	// counts for Record and Withhold.
	Plan(status int) (plan Plan, limit int)
	// Streaming is called when the response can no longer be seen whole, before the
	// client can block the handler.
	Streaming()
	// Sending may edit the header just before the client gets it.
	Sending(status int, header http.Header)
}

// A Recorder is an [http.ResponseWriter]. Until Hold is called it only notes the status.
type Recorder struct {
	client   http.ResponseWriter
	listener Listener
	status   int
	// committed means that the client has the header; streaming, that writes go straight to it.
	committed, streaming bool
	plan                 Plan
	// phase and late are shared with a timer.
	phase atomic.Int32
	late  atomic.Bool

	// live is the handler's own header while holding. It was outer when holding began, and
	// final at WriteHeader. The client's is left alone until then.
	outer, live, final http.Header
	limit              int
	body               []byte
	pump               *pump
}

// Reset readies a Recorder that has never held a response for another client.
func (r *Recorder) Reset(client http.ResponseWriter, listener Listener) {
	r.client, r.listener, r.status, r.committed, r.streaming = client, listener, 0, false, true
}

// Hold starts holding the response back. It must precede the handler's first write.
func (r *Recorder) Hold() {
	if r.live != nil {
		return
	}
	r.live, r.streaming = make(http.Header), false
	for name, lines := range r.client.Header() {
		r.live[name] = slices.Clip(lines)
	}
	if len(r.live) > 0 {
		r.outer = maps.Clone(r.live)
	}
}

// Holding reports whether Hold has been called.
func (r *Recorder) Holding() bool { return r.live != nil }

// Status returns the final status, or zero while there is none.
func (r *Recorder) Status() int { return r.status }

// Committed reports whether the client has been sent the header.
func (r *Recorder) Committed() bool { return r.committed }

// Body returns the body, and whether that is all of it.
func (r *Recorder) Body() (body []byte, whole bool) {
	return r.body, !r.streaming && r.plan != Discard && !r.late.Load()
}

// Unwrap returns the client's writer, for [http.ResponseController].
func (r *Recorder) Unwrap() http.ResponseWriter { return r.client }

// Header implements [http.ResponseWriter].
func (r *Recorder) Header() http.Header {
	if r.live == nil {
		return r.client.Header()
	}
	return r.live
}

// WriteHeader implements [http.ResponseWriter].
func (r *Recorder) WriteHeader(status int) {
	switch {
	case r.status != 0:
	case status < 100 || status > 999:
		panic(fmt.Sprintf("invalid WriteHeader code %v", status)) // as net/http does
	case status < 200 && status != http.StatusSwitchingProtocols:
		r.inform(status)
	case r.live == nil:
		r.status = status
		r.commit()
	default:
		r.status, r.final = status, maps.Clone(r.live)
		if r.plan, r.limit = r.listener.Plan(status); r.plan == Relay {
			r.limit = relayLimit
		}
		if status == http.StatusSwitchingProtocols && r.enter(held) {
			_ = r.stream() // there is no body to fail on
		}
	}
}

// Write implements [http.ResponseWriter].
func (r *Recorder) Write(p []byte) (int, error) {
	if r.status == 0 {
		r.WriteHeader(http.StatusOK)
	}
	switch {
	case r.streaming:
		return r.client.Write(p)
	case r.plan == Discard:
		return len(p), nil
	case !r.enter(held):
		return 0, http.ErrHandlerTimeout
	case r.status == http.StatusNoContent || r.status == http.StatusNotModified:
		return 0, http.ErrBodyNotAllowed
	case len(r.body)+len(p) <= r.limit && !r.late.Load():
		r.body = append(r.body, p...)
		return len(p), nil
	}
	if err := r.stream(); err != nil {
		return 0, err
	}
	return r.client.Write(p)
}

// Flush implements [http.Flusher].
func (r *Recorder) Flush() { _ = r.FlushError() }

// FlushError is Flush for [http.ResponseController].
func (r *Recorder) FlushError() error {
	if r.status == 0 {
		r.WriteHeader(http.StatusOK)
	}
	switch {
	case r.streaming:
	case r.plan == Discard:
		return nil
	case !r.enter(held):
		return http.ErrHandlerTimeout
	case r.plan == Relay || r.late.Load():
		if err := r.stream(); err != nil {
			return err
		}
	case r.plan == Record:
		return r.forward()
	default:
		return nil
	}
	return http.NewResponseController(r.client).Flush()
}

// Hijack implements [http.Hijacker].
func (r *Recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if !r.streaming && !r.enter(held) {
		return nil, nil, http.ErrHandlerTimeout
	}
	if !r.streaming && r.status != 0 {
		if err := r.stream(); err != nil {
			return nil, nil, err
		}
	}
	conn, rw, err := http.NewResponseController(r.client).Hijack()
	if err == nil && !r.committed {
		r.status, r.committed, r.streaming = http.StatusSwitchingProtocols, true, true
		r.listener.Streaming()
	}
	return conn, rw, err
}
