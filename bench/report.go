package main

import (
	"fmt"
	"math"
	"strings"
)

const columns = "%-21s %-17s %7s %6s   %-16s %9s %6s %7s  %s\n"

func printHeading() {
	fmt.Printf("Medians of %d rounds of %v. A name ends in its number of goroutines. "+
		"Times are wall time per operation.\n\n", *rounds, *roundTime)
	fmt.Printf(columns, "row", "ours", "ns", "allocs", "peer", "ns", "allocs", "ratio", "goal")
}

func printNote(row, text string) { fmt.Printf("%-21s %s\n", row, text) }

func printRatio(row string, ours, peer result, c contest) {
	ratios := make([]float64, len(ours.nanos))
	for round := range ratios {
		ratios[round] = peer.nanos[round] / ours.nanos[round]
	}
	ratio := median(ratios)
	var goals []string
	if c.goal > 0 {
		goals = append(goals, verdict(fmt.Sprintf("%gx", c.goal), ratio >= c.goal))
	}
	if c.maxAllocs > 0 {
		goals = append(goals, verdict(fmt.Sprintf("allocs<=%g", c.maxAllocs), math.Round(median(ours.allocs)) <= c.maxAllocs))
	}
	fmt.Printf(columns, row, ours.name, figure(ours.nanos, 0), figure(ours.allocs, 1),
		peer.name, figure(peer.nanos, 0), figure(peer.allocs, 1), fmt.Sprintf("%.2fx", ratio), strings.Join(goals, ", "))
}

func figure(values []float64, decimals int) string {
	if len(values) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.*f", decimals, median(values))
}

func verdict(goal string, met bool) string {
	if met {
		return goal + " met"
	}
	return goal + " MISSED"
}
