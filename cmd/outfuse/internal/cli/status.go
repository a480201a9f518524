package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
)

func (a *app) status(cmd *cobra.Command) {
	cmd.Use = "status"
	cmd.Short = "Show each topic's backlog and breaker"
	cmd.Long = `Show each topic that has messages, traffic in the last five minutes, a reservation or
a breaker that isn't closed, then the blocked keys, and consumers' subscriptions, parked keys
and dependencies. A count that ends in + stopped early.`
	cmd.Example = `  outfuse status
  outfuse status --watch
  outfuse status --json | jq '.topics[] | select(.breaker != "closed")'`

	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	watch := cmd.Flags().Bool("watch", false, "show it again every second, worst first, until interrupted")
	settings.Scope(cmd, "watch")
	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		return a.withAdminDespite(ctx, harmlessToLooking, func(operator *admin.Admin) error {
			if *watch {
				return a.watchStatus(ctx, operator, *asJSON)
			}
			status, err := operator.Status(ctx)
			if err != nil {
				return err
			}
			if *asJSON {
				err = display.NewEncoder(a.Stdout).Encode(status)
			} else {
				_, err = io.WriteString(a.Stdout, formatStatus(status, time.Now()))
			}
			return cmp.Or(err, unknownBreakers(status))
		})
	})
}

func unknownBreakers(status admin.Status) error {
	if status.BreakersError == "" {
		return nil
	}
	return errors.New("the breakers are unknown, though shown as closed: " + status.BreakersError)
}

func formatStatus(status admin.Status, now time.Time) string {
	topics := display.NewTable("TOPIC", "PENDING", "OLDEST", "SCHEDULED", "DEAD", "OWNER", "BREAKER", "SINCE", "NEXT TRIAL", "LAST ERROR")
	blocked := display.NewTable("TOPIC", "BLOCKED KEY", "MESSAGE", "FAILURES", "SINCE", "NEXT RETRY", "LAST ERROR")
	subscriptions := display.NewTable("SUBSCRIPTION", "DEAD", "QUARANTINED", "WAITING", "BLOCKED KEYS", "BREAKER", "SINCE", "NEXT TRIAL", "LAST ERROR")
	dependencies := display.NewTable("DEPENDENCY", "BREAKER", "SINCE", "NEXT TRIAL", "LAST ERROR")
	var notes strings.Builder
	for _, t := range status.Topics {
		notes.WriteString(topicNotes(t, now))
		oldest := ""
		if t.Pending > 0 {
			oldest = display.Span(time.Duration(t.OldestSeconds * float64(time.Second)))
		}
		topics.Add(append([]string{
			t.Topic, capped(t.Pending, t.PendingCapped), oldest,
			capped(t.Scheduled, t.ScheduledCapped), capped(t.Dead, t.DeadCapped), ownerOf(t),
		}, breakerCells(t.BreakerStatus, now)...)...)
		for _, k := range t.BlockedKeys {
			blocked.Add(t.Topic, k.Key, k.ID, strconv.Itoa(k.Failures), ago(k.Since, now), due(k.NextRetry, now), k.LastError)
		}
	}
	for _, s := range status.Subscriptions {
		subscriptions.Add(append([]string{
			s.Subscription, capped(s.Dead, s.DeadCapped), capped(s.Quarantined, s.QuarantinedCapped),
			capped(s.Waiting, s.WaitingCapped), capped(s.Blocked, s.BlockedCapped),
		}, breakerCells(s.BreakerStatus, now)...)...)
	}
	for _, d := range status.Dependencies {
		dependencies.Add(append([]string{d.Dependency}, breakerCells(d.BreakerStatus, now)...)...)
	}

	text := "No topic has messages or a tripped breaker.\n"
	if topics.Len() > 0 {
		text = topics.String()
	}
	if len(status.Sweepers) == 0 && slices.ContainsFunc(status.Topics, needsSweeper) {
		text += "\nMessages wait, and no sweeper or relay is running.\n"
	}
	if notes.Len() > 0 {
		text += "\n" + notes.String()
	}
	for _, table := range []*display.Table{blocked, subscriptions, parkedTable(status.ParkedKeys, now), dependencies} {
		if table.Len() > 0 {
			text += "\n" + table.String()
		}
	}
	return text
}

func needsSweeper(t admin.TopicStatus) bool { return t.Pending > 0 && t.ReservedFor == "" }

func ownerOf(t admin.TopicStatus) string {
	if t.ReservedFor != "" {
		return "subscription " + t.ReservedFor
	}
	return t.Owner
}

func parkedTable(keys []admin.ParkedKey, now time.Time) *display.Table {
	table := display.NewTable("SUBSCRIPTION", "TOPIC", "PARKED KEY", "MESSAGE", "STATE", "SINCE", "BEHIND IT", "LAST ERROR")
	for _, k := range keys {
		table.Add(k.Subscription, k.Topic, k.Key, k.ID, string(k.State), ago(k.Since, now), capped(k.Behind, k.BehindCapped), k.LastError)
	}
	return table
}

// topicNotes says what the tables have no column for.
func topicNotes(t admin.TopicStatus, now time.Time) (notes string) {
	if !t.PausedUntil.IsZero() {
		notes += fmt.Sprintf("Topic %q is paused by a Retry-After, and goes on %s.\n", t.Topic, due(t.PausedUntil, now))
	}
	if t.Blocked > len(t.BlockedKeys) {
		notes += fmt.Sprintf("Topic %q has %d blocked keys, of which the first %d are listed.\n", t.Topic, t.Blocked, len(t.BlockedKeys))
	}
	return notes
}

func breakerCells(b admin.BreakerStatus, now time.Time) []string {
	var trial string
	switch {
	case b.Breaker == breaker.HalfOpen:
		trial = "running"
	case b.Breaker == breaker.Open && b.NextTrial.IsZero():
		trial = "after a cooldown"
	case b.Breaker == breaker.Open:
		trial = due(b.NextTrial, now)
	}
	return []string{string(b.Breaker), ago(b.Since, now), trial, b.LastError}
}

func capped(n int, more bool) string {
	if more {
		return strconv.Itoa(n) + "+"
	}
	return strconv.Itoa(n)
}

func ago(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	return display.Span(now.Sub(t)) + " ago"
}

func due(t, now time.Time) string {
	if !t.After(now) {
		return "due"
	}
	return "in " + display.Span(max(t.Sub(now), time.Second))
}
