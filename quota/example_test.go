package quota_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/snowshed/snowshed/quota"
)

func ExampleLimiter() {
	logins, err := quota.New(quota.Config{Rate: "2-10M"})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		d := logins.Allow(context.Background(), "ada@example.com")
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 10m0s
}

func ExampleParseRate() {
	rate, err := quota.ParseRate("5-10S")
	fmt.Println(rate.Limit, rate.Period, err)
	// Output: 5 10s <nil>
}
