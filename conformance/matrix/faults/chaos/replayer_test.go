//go:build unix

package chaos

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

func parkedStates() []outbox.State {
	return []outbox.State{outbox.Dead, outbox.Waiting, outbox.Quarantined}
}

// replayer is an operator who mends and replays whatever consumers quarantine. It never skips or drops a
// message, so nothing excuses one that passes another.
type replayer struct {
	// rescues counts the messages that it has seen parked because the broker had delivered them so often.
	replays, rescues atomic.Int64
}

func startReplayer(t *testing.T, store outbox.Store, mend func(id string)) *replayer {
	operator, err := admin.New(store, admin.Config{Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	r, rescued := new(replayer), make(map[string]bool)
	// After an error, as from a busy database, the next look finds the same messages.
	look := func(ctx context.Context) {
		for m, err := range operator.List(ctx, admin.Filter{States: parkedStates(), Reason: outbox.ReasonRedelivered}) {
			if err == nil {
				rescued[m.ID] = true
			}
		}
		r.rescues.Store(int64(len(rescued)))
		for m, err := range operator.List(ctx, admin.Filter{States: []outbox.State{outbox.Quarantined}}) {
			if err == nil {
				mend(m.ID)
				n, _ := operator.Replay(ctx, admin.Filter{ShelfID: m.ShelfID}, admin.ReplayOptions{})
				r.replays.Add(int64(n))
			}
		}
	}
	suite.Start(t, func(ctx context.Context) error {
		for sleep(ctx, 300*time.Millisecond) {
			look(ctx)
		}
		return nil
	})
	return r
}
