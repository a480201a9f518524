package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/sweeper"
)

const (
	// reportTimeout bounds the look at what is left, which follows even an interruption.
	reportTimeout = 30 * time.Second
	// namedAtMost keeps the error to a line that can be read.
	namedAtMost = 3
)

func (a *app) relayOnce(ctx context.Context, store stores.Store, sw *sweeper.Sweeper) error {
	if err := store.Check(ctx); err != nil {
		return storeError(ctx, store, err)
	}
	if err := a.drain(ctx, sw); err != nil && ctx.Err() == nil {
		return storeError(ctx, store, err)
	}

	stats, dead := sw.Stats(), ""
	if stats.DeadLettered > 0 {
		dead = " and made " + display.Count(int(stats.DeadLettered), "dead letter")
	}
	if err := a.say("Sent %s%s.", display.Count(int(stats.Sent), "message"), dead); err != nil {
		return err
	}

	operator, err := admin.New(store, admin.Config{Breakers: sw.Breakers()})
	if err != nil {
		return err
	}
	reportCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTimeout)
	defer cancel()
	status, err := operator.Status(reportCtx)
	if err != nil {
		return storeError(ctx, store, err)
	}
	return leftOver(status.Topics, ctx.Err() != nil)
}

func (a *app) drain(ctx context.Context, sw *sweeper.Sweeper) error {
	bar := a.progress("Sending", display.UnknownTotal)
	defer bar.Close()
	drained := make(chan error)
	go func() { drained <- sw.Drain(ctx) }()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case err := <-drained:
			return err
		case <-tick:
			bar.Set(int(sw.Stats().Sent))
		}
	}
}

// leftOver returns an error that says what is pending and why, or nil if nothing is.
func leftOver(topics []admin.TopicStatus, interrupted bool) error {
	var left []string
	for _, t := range topics {
		if needsSweeper(t) {
			left = append(left, fmt.Sprintf("%s on %q, %s", capped(t.Pending, t.PendingCapped), t.Topic, whyPending(t, interrupted)))
		}
	}
	if len(left) == 0 {
		return nil
	}
	if more := len(left) - namedAtMost; more > 0 {
		left = append(left[:namedAtMost], "and some on "+display.Count(more, "more topic")+": see `outfuse status`")
	}
	return fmt.Errorf("messages are left: %s", strings.Join(left, "; "))
}

func whyPending(t admin.TopicStatus, interrupted bool) string {
	switch {
	case t.Breaker == breaker.Held:
		return "which is held (" + t.LastError + ")"
	case t.Breaker != breaker.Closed:
		return "which is tripped (" + t.LastError + ")"
	case !t.PausedUntil.IsZero():
		return "which is paused for another " + display.Span(max(time.Until(t.PausedUntil), time.Second)) + " (" + t.LastError + ")"
	case len(t.BlockedKeys) > 0:
		return "with " + display.Count(t.Blocked, "blocked key") + ": " + blockedNames(t) + " (" + t.LastError + ")"
	case interrupted:
		return "which was interrupted"
	default:
		return "which are new or wait for a retry"
	}
}

// blockedNames names the first few blocked keys of a topic.
func blockedNames(t admin.TopicStatus) string {
	var names []string
	for _, k := range t.BlockedKeys[:min(len(t.BlockedKeys), namedAtMost)] {
		if k.Key != "" {
			names = append(names, strconv.Quote(k.Key))
		} else {
			names = append(names, "message "+strconv.Quote(k.ID))
		}
	}
	if t.Blocked > len(names) {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}
