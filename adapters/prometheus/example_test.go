package shedprom_test

import (
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/snowshed/snowshed"
	shedprom "github.com/snowshed/snowshed/adapters/prometheus"
)

func ExampleNewCollector() {
	shield, err := snowshed.New(snowshed.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer shield.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(shedprom.NewCollector(shield))
	http.NewServeMux().Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	// Output:
}
