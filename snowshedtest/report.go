package snowshedtest

import "fmt"

// A Report is the result of a [Load]. Its totals include the origin's calls until the last answer was due.
type Report struct {
	Tally
	// Timeline has one element for each [Tick]. An answer counts in the one in which its request was due.
	Timeline []Tally
}

// A Tally counts requests, and the calls that they cost the origin.
type Tally struct {
	Sent int
	// Good counts the answers that had status 200 and the right body, and came in time.
	Good int
	Usage
}

// GoodShare returns the part of the requests, from 0 to 1, that got a good answer.
func (t Tally) GoodShare() float64 { return float64(t.Good) / float64(max(t.Sent, 1)) }

// String returns the counts on one line.
func (t Tally) String() string {
	return fmt.Sprintf("%.1f%% of %d answers good; origin: %d calls, %d at once, %d refused", 100*t.GoodShare(), t.Sent, t.Calls, t.Peak, t.Refused)
}

func (t *Tally) add(other Tally) {
	t.Sent += other.Sent
	t.Good += other.Good
	t.Calls += other.Calls
	t.Refused += other.Refused
	t.Peak = max(t.Peak, other.Peak)
}
