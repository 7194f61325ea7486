package jitter_test

import (
	"fmt"
	"time"

	"github.com/snowshed/snowshed/jitter"
)

func ExampleTTL() {
	ttl := jitter.TTL(time.Hour)
	fmt.Println(ttl >= 3600*time.Second && ttl <= 4200*time.Second)
	// Output: true
}

// Prices that change at midnight expire over the ten minutes after it.
func ExampleUntil() {
	year, month, day := time.Now().Date()
	midnight := time.Date(year, month, day+1, 0, 0, 0, 0, time.Local)

	ttl := jitter.Until(midnight, 10*time.Minute)
	fmt.Println(ttl >= time.Until(midnight))
	// Output: true
}
