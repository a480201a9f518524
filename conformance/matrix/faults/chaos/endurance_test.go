//go:build unix

package chaos

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/overlay"
	"github.com/outfuse/outfuse/core/outbox"
)

// TestEndurance watches two relays that live through everything, while the third keeps being killed.
func TestEndurance(t *testing.T) {
	// The run could not see the end of a count of refusals, or of a topic's series.
	sooner, err := overlay.Write(t.TempDir(), root,
		overlay.Edit{File: "core/sweeper/leftovers.go", From: "refusalsLast = 24 * time.Hour", To: "refusalsLast = 10 * time.Second"},
		overlay.Edit{File: "core/telemetrykit/roster.go", From: "idleAfter = time.Hour", To: "idleAfter = time.Minute"})
	check(t, err)
	if !long() {
		t.Skip("it takes 20 minutes: run `make endurance`")
	}
	r := newRound(t, build(t, "-overlay", sooner), plan{
		newSite: postgresSite, newDestination: webhookDestination,
		load:    workload{rate: 40, mostPerTx: 9, topics: 10, churn: 3, mostBacklog: 300},
		minTime: 20 * time.Minute, calm: time.Minute, spared: 2,
	})
	r.awaitRelays()
	uses := r.usesAtRest()
	gauges := r.watchWhile(uses, r.play)
	for _, g := range gauges {
		if t.Log(g); !g.isFlat() {
			t.Errorf("%s is not flat", g.name)
		}
	}
	t.Logf("about %d topics, under %d faults:%s", r.writers[0].orders*r.load.churn, r.hits.total(), &r.hits)

	r.drain()
	r.wantTopicsForgotten()
	r.wantGivenBack(uses)
	report := r.judge()
	r.wantKept(report)
	t.Logf("%d messages, %d duplicates, %d dead letters", report.Committed, report.Duplicates, report.DeadLetters)
}

// watchWhile reads the gauges every two seconds, whenever the faults allow.
func (r *round) watchWhile(uses []use, play func()) (gauges []*gauge) {
	ctx, cancel := context.WithCancel(r.lasting)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer cancel()
	watch := func(name string, slack float64, read func(context.Context) (float64, error)) {
		g := &gauge{name: name, slack: slack}
		gauges = append(gauges, g)
		watchers.Go(func() {
			for sleep(ctx, 2*time.Second) {
				ctx, cancel := context.WithTimeout(ctx, glance)
				if value, err := read(ctx); err == nil {
					g.samples = append(g.samples, value)
				}
				cancel()
			}
		})
	}
	for _, u := range uses {
		watch(u.name, u.share, u.read)
	}
	watch("records", 10, func(ctx context.Context) (float64, error) {
		records, err := r.observer.ListRecords(ctx, outbox.RecordsQuery{})
		return float64(len(records)), err
	})
	play()
	return gauges
}

// wantTopicsForgotten wants idle relays to keep nothing of the topics, or of the relays before them.
func (r *round) wantTopicsForgotten() {
	var left []outbox.Record
	if !within(r.lasting, patience, func(ctx context.Context) bool {
		records, err := r.observer.ListRecords(ctx, outbox.RecordsQuery{})
		if err == nil {
			left = slices.DeleteFunc(records, outlastsWork)
		}
		return len(left) == len(r.relays)
	}) {
		r.t.Errorf("%d idle relays keep more than their heartbeats:", len(r.relays))
		for _, record := range left[:min(len(left), 50)] {
			r.t.Logf("%s %.300s", record.Name, record.Value)
		}
	}
}

// outlastsWork holds for what operators are shown of the last minutes.
func outlastsWork(r outbox.Record) bool {
	return r.Name == "transitions" || strings.HasPrefix(r.Name, "traffic/")
}
