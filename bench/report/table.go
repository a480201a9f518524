package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

type target struct {
	name  string
	bound float64
	// atMost is set where less is better.
	atMost bool
}

func targets() []target {
	return []target{
		{"tail_vs_limit", 0.9, false},
		{"tail_vs_river", 2, false},
		{"tail_p99_ms", 20, true},
		{"beside_blocked_key", 0.9, false},
		{"bursts_vs_limit", 0.8, false},
		{"local_vs_river", 2, false},
		{"local_three_vs_one", 2.5, false},
		{"drain_vs_forwarder", 3, false},
		{"drain_vs_watermill", 3, false},
		{"drain_vs_river", 10, false},
		{"drain_vs_floor", 0.75, false},
		{"drain_pinned", 0.7, false},
		{"drain_10x", 0.8, false},
		{"isolation", 0.9, false},
		{"add_vs_insert", 0.95, false},
		{"latency_vs_notify", 2, true},
		{"idle_queries", 5, true},
		{"rabbitmq_vs_client", 0.8, false},
		{"breaker_vs_gobreaker", 0.5, true},
		{"relay_rss_mb", 100, true},
	}
}

func (t target) judge(value float64) string {
	sign, met := "≥", value >= t.bound
	if t.atMost {
		sign, met = "≤", value <= t.bound
	}
	verdict := "met"
	if !met {
		verdict = "MISSED"
	}
	return fmt.Sprintf("%s %g\t%s", sign, t.bound, verdict)
}

// tabulate returns the targets' figures, and names those that have none.
func tabulate(out io.Writer, all figures) (results figures, absent []string) {
	results = make(figures)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "name\tmedian\trounds\ttarget\t")
	for _, t := range targets() {
		value, ok := all[t.name]
		if !ok {
			absent = append(absent, t.name)
			continue
		}
		results[t.name] = value
		fmt.Fprintf(table, "%s\t%.2f\t%.2f to %.2f\t%s\n", t.name, value, all[t.name+".least"], all[t.name+".most"], t.judge(value))
	}
	return results, absent
}
