package suite

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// TrippedBacklogIsNotRead trips a topic that has a backlog of the size given, and checks that a
// sweep beside it examines under a tenth of that, and a status not much more than it counts.
// examined is the database's running count of the rows, documents or items that it has looked at.
func TrippedBacklogIsNotRead(t *testing.T, b storetest.Backend, size int, examined func() int) {
	t.Helper()
	examinedBy := func(f func()) int {
		before := examined()
		f()
		return examined() - before
	}
	backlog := make([]outbox.Message, size)
	for i := range backlog {
		backlog[i] = outbox.Message{Topic: "failing", Key: fmt.Sprint(i % 100), Body: []byte("waiting")}
	}
	Add(t, b, backlog...)

	var broker memory.Broker
	broker.Intercept("failing", func(context.Context, outbox.Entry) outbox.Result { return outbox.Result{Outcome: outbox.Faulted} })
	s, err := sweeper.New(b.Store, &broker, sweeper.Config{Interval: time.Hour, BatchSize: 10, Logger: slog.New(slog.DiscardHandler)})
	Check(t, err)
	sweep := func() { Check(t, s.Sweep(t.Context())) }
	Eventually(t, "the topic trips", func() bool {
		sweep()
		return s.Breakers().Status(breaker.Topic("failing")).State == breaker.Open
	})

	// One healthy topic sorts before the backlog, and one after.
	Add(t, b, outbox.Message{Topic: "early", Key: "k"}, outbox.Message{Topic: "late", Key: "k"})
	busiest := 0
	Eventually(t, "the healthy topics arrive", func() bool {
		busiest = max(busiest, examinedBy(sweep))
		return len(broker.Messages("early"))+len(broker.Messages("late")) == 2
	})
	idle := examinedBy(sweep)
	whole := examinedBy(func() {
		_, err := b.Store.Head(t.Context(), outbox.HeadQuery{Topic: "failing", Limit: size, MaxBytes: 1 << 30})
		Check(t, err)
	})
	t.Logf("beside a tripped backlog of %d, a busy sweep examined %d and an idle one %d; reading the backlog examined %d", size, busiest, idle, whole)
	if whole < size {
		t.Error("the count misses reads")
	}
	if max(busiest, idle) >= size/10 {
		t.Error("a sweep reads the tripped backlog")
	}

	operator, err := admin.New(b.Store, admin.Config{CountLimit: size / 40})
	Check(t, err)
	if n := examinedBy(func() { _, err = operator.Status(t.Context()) }); n >= size/2 || err != nil {
		t.Errorf("a status that counts to %d examined %d (%v)", size/40, n, err)
	}
}
