package cli

import (
	"context"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
	"github.com/outfuse/outfuse/core/outbox"
)

// The risks of an unsafe database under which each kind of command goes on.
const (
	// Adding reads nothing, and migrate puts what is added in its place.
	harmlessToAdding = outbox.RiskOrder | outbox.RiskHidden | outbox.RiskHiddenRecords
	// A report that left out hidden rows would show an outbox that is empty and healthy.
	harmlessToLooking = outbox.RiskOrder | outbox.RiskData
	// A consumer doesn't read the outbox's queue.
	harmlessToConsuming = outbox.RiskOrder
	// An operator must be able to hold a topic, since older relays don't refuse an unsafe database.
	harmlessToBreakers = harmlessToLooking | outbox.RiskHidden
)

// checkDespite checks the store, but only warns if it is unsafe in no other than the accepted ways.
func (a *app) checkDespite(ctx context.Context, store stores.Store, accepted outbox.Risk) error {
	switch err := store.Check(ctx); {
	case err == nil:
		return nil
	case outbox.RisksOnly(err, accepted):
		a.log.Warn("the database is unsafe", "error", err)
		return nil
	default:
		return storeError(ctx, store, err)
	}
}
