package telemetrykit

import (
	"cmp"
	"slices"

	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
)

// fold turns a status into samples. The worst rows and those with a seat keep their names.
func fold[Line any](status admin.Status, names *roster[Line]) []Sample {
	breakersUp := status.BreakersError == ""
	samples := []Sample{
		{Gauge: gaugeStoreUp, Value: 1},
		{Gauge: gaugeBreakersUp, Value: flag(breakersUp)},
		{Gauge: gaugeSweepers, Value: float64(len(status.Sweepers))},
	}
	for kind, rows := range rowsOf(status, names.seated(breaker.KindTopic)) {
		slices.SortFunc(rows, worstFirst)
		other, folded := row{}, false
		for i, r := range rows {
			worst := i < names.cfg.MaxNames && r.severity() > healthy
			if r.idle || names.seat(breaker.Name{Kind: kind, Name: r.name}, false) != nil || worst {
				samples = r.appendTo(samples, kind, Label(r.name), breakersUp)
			} else {
				other.absorb(r)
				folded = true
			}
		}
		if folded {
			samples = other.appendTo(samples, kind, otherLabel, breakersUp)
		}
	}
	return samples
}

func rowsOf(status admin.Status, seatedTopics []string) map[breaker.Kind][]row {
	var topics, subscriptions, dependencies []row
	listed := make(map[string]bool, len(status.Topics))
	for _, t := range status.Topics {
		r := newRow(t.Topic, t.BreakerStatus)
		r.pending, r.scheduled, r.dead = count{t.Pending, t.PendingCapped}, count{t.Scheduled, t.ScheduledCapped}, count{t.Dead, t.DeadCapped}
		r.oldest, r.blockedKeys = t.OldestSeconds, t.Blocked
		r.reserved, r.needsSweeper = t.ReservedFor != "", t.ReservedFor == "" && t.Pending > 0
		topics, listed[t.Topic] = append(topics, r), true
	}
	// A status leaves out idle topics, which would otherwise have gaps in their graphs.
	for _, name := range seatedTopics {
		if !listed[name] {
			r := newRow(name, admin.BreakerStatus{Breaker: breaker.Closed})
			r.idle = true
			topics = append(topics, r)
		}
	}
	for _, s := range status.Subscriptions {
		r := newRow(s.Subscription, s.BreakerStatus)
		r.dead, r.quarantined = count{s.Dead, s.DeadCapped}, count{s.Quarantined, s.QuarantinedCapped}
		r.waiting, r.blockedKeys = count{s.Waiting, s.WaitingCapped}, s.Blocked
		subscriptions = append(subscriptions, r)
	}
	for _, d := range status.Dependencies {
		dependencies = append(dependencies, newRow(d.Dependency, d.BreakerStatus))
	}
	return map[breaker.Kind][]row{breaker.KindTopic: topics, breaker.KindSubscription: subscriptions, breaker.KindDependency: dependencies}
}

// worstFirst keeps its order from one scrape to the next, so that the same rows keep their names.
func worstFirst(a, b row) int {
	return cmp.Or(cmp.Compare(b.severity(), a.severity()), a.trippedAt.Compare(b.trippedAt), cmp.Compare(a.name, b.name))
}
