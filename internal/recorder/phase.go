package recorder

// A response only moves forward through these phases, which a timer on another goroutine may
// see and change.
const (
	silent    int32 = iota // no body yet
	held                   // the body has begun, and the client has seen none of it
	public                 // the client may have seen some
	ended                  // the handler has returned
	abandoned              // something else will be sent
)

// enter moves on to a phase, and reports false if the response has been abandoned.
func (r *Recorder) enter(phase int32) bool {
	for {
		now := r.phase.Load()
		if now >= phase || r.phase.CompareAndSwap(now, phase) {
			return now != abandoned
		}
	}
}

// End notes that the handler has returned, and reports whether it was abandoned first.
func (r *Recorder) End() (isAbandoned bool) { return r.live != nil && !r.enter(ended) }

// Abandon gives up, from any goroutine, on a response whose body has not begun or, with
// evenIfHeld, of which the client has seen nothing. Later writes fail. It reports whether it did.
func (r *Recorder) Abandon(evenIfHeld bool) bool {
	return r.phase.CompareAndSwap(silent, abandoned) || evenIfHeld && r.phase.CompareAndSwap(held, abandoned)
}

// Overrun makes a stream of the response from its next write on. It may be called from any
// goroutine, and reports whether the handler is still running and the client has seen nothing.
func (r *Recorder) Overrun() (running, unseen bool) {
	phase := r.phase.Load()
	if phase < ended {
		r.late.Store(true)
	}
	return phase < ended, phase < public
}

// Late reports whether Overrun has taken effect.
func (r *Recorder) Late() bool { return r.late.Load() }
