package redisstore_test

import (
	"fmt"
	"log"

	"github.com/snowshed/snowshed/redisstore"
)

func ExampleNew() {
	client, err := redisstore.Dial("redis+sentinel://:password@localhost:26379,localhost:26380/main")
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	store, err := redisstore.New(redisstore.Config{Client: client, Prefix: "shop"})
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()
	fmt.Println(store.Size(), "instances")
}

func ExampleDial() {
	_, err := redisstore.Dial("redis://:password@localhost:7000,localhost:7001")
	fmt.Println(err)
	// Output: redisstore: bad Redis URL: several hosts need +replicas, +sentinel or +cluster in the scheme
}
