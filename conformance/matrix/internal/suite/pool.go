package suite

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// SmallPool is the size of pgx's default pool on a small machine.
const SmallPool = 4

// HangingHandlersLeaveAConnection takes a store whose pool has [SmallPool] connections.
func HangingHandlersLeaveAConnection[Tx any](t *testing.T, store outbox.Store, inbox outbox.Inbox[Tx]) {
	t.Helper()
	const share = SmallPool - 1
	hanging, mended := make(chan struct{}, 2*share), make(chan struct{})
	var handlers sync.WaitGroup
	for i := range share {
		handlers.Go(func() {
			_, err := inbox.Once(t.Context(), Entry(fmt.Sprint(i)), func(context.Context, Tx) error {
				hanging <- struct{}{}
				<-mended
				return nil
			})
			if err != nil {
				t.Error(err)
				hanging <- struct{}{}
			}
		})
		<-hanging
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if committed, err := inbox.Once(ctx, Entry("late"), Nothing); committed || err == nil {
		t.Errorf("one more handler took the last connection: got %t and error %v", committed, err)
	}
	if err := store.Check(t.Context()); err != nil {
		t.Error(err)
	}
	close(mended)
	handlers.Wait()
	WantOnce(t, inbox, "late", Nothing)
}
