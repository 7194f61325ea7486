package budget

import (
	"time"

	"golang.org/x/time/rate"
)

// burstsPerSecond sizes the pacer's burst: enough to absorb late timers, and no more.
const burstsPerSecond = 20

// pacer spaces calls out to the hard cap on their rate. Its zero value lets everything through.
type pacer struct {
	limiter *rate.Limiter
	timer   *time.Timer
	next    time.Time // when the queue's next call may go; zero if none waits for the pacer
}

func (p *pacer) setRate(now time.Time, perSecond int) {
	burst := max(1, perSecond/burstsPerSecond)
	p.next = time.Time{}
	switch {
	case perSecond == 0:
		p.limiter = nil
	case p.limiter == nil:
		p.limiter = rate.NewLimiter(rate.Limit(perSecond), burst)
	default:
		p.limiter.SetLimitAt(now, rate.Limit(perSecond))
		p.limiter.SetBurstAt(now, burst)
	}
}

func (p *pacer) take(now time.Time) bool {
	return p.limiter == nil || p.limiter.AllowN(now, 1)
}

// remind wakes b when the next call may go.
func (p *pacer) remind(now time.Time, b *Budget) {
	seconds := (1 - p.limiter.TokensAt(now)) / float64(p.limiter.Limit())
	wait := time.Duration(seconds * float64(time.Second))
	p.next = now.Add(wait)
	if p.timer == nil {
		p.timer = time.AfterFunc(wait, b.wake)
		return
	}
	p.timer.Reset(wait)
}

// due reports, once, that the time of a reminder has come, so that a newcomer can't beat a late timer.
func (p *pacer) due(now time.Time) bool {
	if p.next.IsZero() || now.Before(p.next) {
		return false
	}
	p.next = time.Time{}
	return true
}
