package breaker_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/snowshed/snowshed/breaker"
)

func ExampleBreaker_Do() {
	db, err := breaker.New(breaker.Config{
		Failures: 2,
		OnChange: func(from, to breaker.State) { fmt.Println(from, "to", to) },
	})
	if err != nil {
		log.Fatal(err)
	}
	query := func(context.Context) error { return errors.New("connection refused") }
	for range 3 {
		fmt.Println(db.Do(context.Background(), query))
	}
	// Output:
	// connection refused
	// closed to open
	// connection refused
	// breaker: open
}

func ExampleBreaker_Allow() {
	origin, err := breaker.New(breaker.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		if permit, ok := origin.Allow("/broken"); ok {
			permit.Done(breaker.Failure)
		}
	}
	for _, path := range []string{"/broken", "/healthy"} {
		permit, ok := origin.Allow(path)
		fmt.Println(path, ok)
		if ok {
			permit.Done(breaker.Success)
		}
	}
	fmt.Println(origin.State())
	// Output:
	// /broken false
	// /healthy true
	// closed
}
