package budget

import "time"

// maxRoutes bounds per-route state. Later routes share one record.
const maxRoutes = 256

type route struct {
	inFlight  int
	queued    int
	latencies latencies
	trusted   time.Time // until when its last answer vouches for it
	proven    int       // the most calls at once that it has answered under, since it was last silent
}

func (r *route) answered(now time.Time, load int) {
	if !now.Before(r.trusted) {
		r.proven = 0
	}
	r.proven, r.trusted = max(r.proven, load), now.Add(patience(r.latencies.typical()))
}

// unproven reports whether one more call is more than the route has earned. It may hang, or be far
// costlier than the routes that opened the limit.
func (r *route) unproven(now time.Time) bool {
	return r.inFlight >= startLimit && (r.inFlight > 2*r.proven || !now.Before(r.trusted))
}

// A claim is a request with its route looked up.
type claim struct {
	Request
	route *route
}

// slots counts the calls in flight and keeps any one route, or the hot keys, from holding them all.
type slots struct {
	limit   int
	ceiling int // the hard cap
	fixed   bool

	inFlight int
	hot      int
	byName   map[string]*route
	routes   []*route
	largest  *route // the route with the most calls in flight
}

func (s *slots) route(name string) *route {
	if r, ok := s.byName[name]; ok {
		return r
	}
	if len(s.routes) == maxRoutes {
		return s.routes[maxRoutes-1]
	}
	r := new(route)
	if s.byName == nil {
		s.byName, s.largest = make(map[string]*route), r
	}
	s.byName[name] = r
	s.routes = append(s.routes, r)
	return r
}

// fits reports whether c may take a slot now.
func (s *slots) fits(c *claim, now time.Time) bool {
	switch {
	case s.inFlight >= s.ceiling, c.route.inFlight >= s.routeCap(c.Route):
		return false
	case !s.fixed && c.route.unproven(now):
		return false
	case c.Hot && s.hot >= max(1, s.limit-reserve(s.limit)):
		return false
	case s.inFlight < s.limit:
		return true
	}
	return c.route != s.largest && s.lending()
}

// lending reports whether one route holds so much that the others may go beyond an adaptive limit.
func (s *slots) lending() bool {
	return s.inFlight-s.largest.inFlight < reserve(s.limit)
}

// full reports that no claim fits.
func (s *slots) full() bool {
	return s.inFlight >= s.ceiling || s.inFlight >= s.limit && (len(s.routes) == 1 || !s.lending())
}

// routeCap keeps slots back for other routes, since nothing can be lent beyond the hard cap. A lone
// route gets them all where the user chose the exact number, or names no routes.
func (s *slots) routeCap(name string) int {
	if len(s.routes) == 1 && (s.fixed || name == "") {
		return s.ceiling
	}
	return max(1, s.ceiling-max(1, s.ceiling/8))
}

func reserve(limit int) int { return max(1, limit/4) }

func (s *slots) take(c *claim) {
	s.count(c, 1)
	if c.route.inFlight > s.largest.inFlight {
		s.largest = c.route
	}
}

func (s *slots) free(c *claim) {
	s.count(c, -1)
	if c.route != s.largest || 2*c.route.inFlight >= s.inFlight {
		return
	}
	for _, r := range s.routes {
		if r.inFlight > s.largest.inFlight {
			s.largest = r
		}
	}
}

func (s *slots) count(c *claim, n int) {
	s.inFlight += n
	c.route.inFlight += n
	if c.Hot {
		s.hot += n
	}
}
