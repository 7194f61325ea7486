package snowshed

import (
	"slices"
	"sync"
	"time"

	"github.com/snowshed/snowshed/admin"
)

const forecastLife = 10 * time.Second

// Forecast says how many entries of the local tier expire in each minute of the next hour.
// Since that takes a visit to all of them, one forecast serves for ten seconds.
func (s *Shield) Forecast() admin.Forecast {
	s.forecast.mu.Lock()
	defer s.forecast.mu.Unlock()
	if time.Since(s.forecast.latest.Time) >= forecastLife {
		s.forecast.latest = s.newForecast()
	}
	return s.forecast.latest
}

type forecastMemo struct {
	mu     sync.Mutex
	latest admin.Forecast
}

func (s *Shield) newForecast() admin.Forecast {
	forecast := admin.Forecast{Time: time.Now()}
	perSecond := make([]int, time.Hour/time.Second)
	for ttl := range s.store.TTLs() {
		if ttl >= time.Hour {
			forecast.Later++
			continue
		}
		forecast.PerMinute[max(ttl, 0)/time.Minute]++
		perSecond[max(ttl, 0)/time.Second]++
	}
	forecast.Peak = slices.Max(perSecond)
	forecast.PeakInSeconds = slices.Index(perSecond, forecast.Peak)
	return forecast
}
