// Package shedprom exports a Shield's state as Prometheus metrics.
//
// It reads the Shield's own counters at each scrape, so it adds nothing to a request. Labels
// hold only names from the program and words from fixed lists, never a URL, a tag, a client
// or a shard. alerts.yml, beside this file, has example alert rules.
package shedprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/snowshed/snowshed/admin"
)

// A Source is what the metrics are read from. *snowshed.Shield is one.
type Source interface {
	Status() admin.Status
}

// NewCollector returns a collector for one Shield. To register several, give each a label of
// its own with [prometheus.WrapRegistererWith].
func NewCollector(shield Source) prometheus.Collector { return collector{shield} }

type collector struct{ shield Source }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, f := range families {
		descs <- f.desc
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	status := c.shield.Status()
	for _, f := range families {
		f.read(status, func(value float64, labels ...string) {
			metric, err := prometheus.NewConstMetric(f.desc, f.kind, value, labels...)
			if err != nil {
				metric = prometheus.NewInvalidMetric(f.desc, err)
			}
			metrics <- metric
		})
	}
}

// A family is the series of one metric name.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
	read func(admin.Status, emit)
}

type emit func(value float64, labels ...string)

func counter(name, help string, s series) family {
	return newFamily(name+"_total", help, prometheus.CounterValue, s)
}

func gauge(name, help string, s series) family {
	return newFamily(name, help, prometheus.GaugeValue, s)
}

func newFamily(name, help string, kind prometheus.ValueType, s series) family {
	return family{prometheus.NewDesc("snowshed_"+name, help, s.labels, nil), kind, s.read}
}
