package budget

const (
	// lightShare is the part of its first load at which a squeeze should have brought relief.
	lightShare = 0.625

	// relief is the least fall in latency that shows that the load was its cause. A saturated origin gives 0.47.
	relief = 0.25
)

// A squeeze is a spell of cutting the limit, seen as an experiment: does less load make calls quicker?
type squeeze struct {
	from         float64 // the load when it began
	heavy, light average
	lone         float64 // calls that ran alone, so that there was nothing left to cut
}

func (s *squeeze) add(x, load float64) {
	if load > 1.2*s.from {
		*s = squeeze{from: load} // the load is still rising
	}
	switch call := (average{x, 1}); {
	case load < 2:
		if s.lone++; s.lone == 1 {
			s.light = average{}
		}
		s.light = s.light.plus(call)
	case load <= lightShare*s.from:
		s.light = s.light.plus(call)
	default:
		s.heavy = s.heavy.plus(call)
	}
}

// futile reports whether enough calls have shown that the answer is no.
func (s *squeeze) futile(window float64) bool {
	enough := max(8, window/3)
	return s.lone >= 2*enough || s.light.count >= enough && s.heavy.count > 0 && s.heavy.mean-s.light.mean < relief
}
