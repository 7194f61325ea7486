package quota

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ulule/limiter/v3"
)

const (
	day = 24 * time.Hour

	// Within these bounds, counts and times are exact in a Redis script's floats.
	maxLimit  = 1_000_000_000_000_000
	maxPeriod = 366 * day
)

// ParseRate reads a rate in ulule/limiter's format: a limit, a dash and one of
// S, M, H or D, as in "100-S". The unit may have a multiple: "5-10S" is five
// requests in ten seconds.
func ParseRate(text string) (limiter.Rate, error) {
	count, span, _ := strings.Cut(text, "-")
	limit, ok := parsePositive(count, maxLimit)
	if !ok {
		return limiter.Rate{}, fmt.Errorf(`rate %q: want a limit from 1 to 10^15, a dash and a period, as in "100-S"`, text)
	}
	period, ok := parsePeriod(span)
	if !ok {
		return limiter.Rate{}, fmt.Errorf(`rate %q: want a period of S, M, H or D, or a multiple up to 366D, as in "5-10S"`, text)
	}
	return limiter.Rate{Formatted: text, Limit: limit, Period: period}, nil
}

func parsePeriod(text string) (time.Duration, bool) {
	letter := strings.TrimLeft(text, "0123456789")
	unit, ok := parseUnit(letter)
	if !ok || letter == text {
		return unit, ok
	}
	multiple, ok := parsePositive(strings.TrimSuffix(text, letter), int64(maxPeriod/unit))
	return time.Duration(multiple) * unit, ok
}

func parseUnit(letter string) (time.Duration, bool) {
	one, err := limiter.NewRateFromFormatted("1-" + letter)
	return one.Period, err == nil
}

func parsePositive(text string, most int64) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && n > 0 && n <= most
}
