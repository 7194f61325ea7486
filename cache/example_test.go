package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/snowshed/snowshed/cache"
)

func ExampleFetch() {
	c, err := cache.New(cache.Config{}) // or shield.Cache()
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	prices, err := cache.NewSource(c, cache.SourceConfig[int]{
		Name: "prices",
		TTL:  time.Minute,
		Load: func(ctx context.Context, id string) (int, error) {
			fmt.Println("asking the database for", id)
			cache.AddTags(ctx, "product:"+id)
			return 1999, nil
		},
	})
	if err != nil {
		fmt.Println(err)
		return
	}

	ctx := context.Background()
	fmt.Println(cache.Fetch(ctx, prices, "42"))
	fmt.Println(cache.Fetch(ctx, prices, "42"))
	fmt.Println(c.Purge(ctx, cache.Purge{Tags: []string{"product:42"}}))
	fmt.Println(cache.Peek(ctx, prices, "42"))
	// Output:
	// asking the database for 42
	// 1999 <nil>
	// 1999 <nil>
	// <nil>
	// 0 false
}
