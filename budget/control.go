package budget

import "time"

type baseline struct{ least time.Duration }

type ticket struct{}

type sample struct {
	ticket
	route   *baseline
	latency time.Duration
	result  Result
}

// controller grows the limit while it is in use and latency stays near the route's least.
type controller struct {
	extra   float64
	pressed bool
	latency time.Duration
}

func (c *controller) setFleet(int)                {}
func (c *controller) allowed(time.Time) int       { return 10 + int(c.extra) }
func (c *controller) press()                      { c.pressed = true }
func (c *controller) opening() bool               { return true }
func (c *controller) begin(time.Time, int) ticket { return ticket{} }

func (c *controller) end(_ time.Time, s sample) {
	if s.result != Success {
		return
	}
	c.latency += (s.latency - c.latency) / 8
	if s.route.least == 0 || s.latency < s.route.least {
		s.route.least = s.latency
	}
	if s.latency > 2*s.route.least+5*time.Millisecond {
		c.extra = max(0, c.extra-0.5)
	} else if c.pressed {
		c.extra++
	}
	c.pressed = false
}
