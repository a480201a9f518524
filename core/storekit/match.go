package storekit

import (
	"slices"

	"github.com/outfuse/outfuse/core/outbox"
)

// Matches reports whether q selects m, for stores that can't leave that to a query.
// It ignores q.FirstOf, which depends on other messages.
func Matches(q *outbox.ShelfQuery, m *outbox.Shelved) bool {
	return (len(q.States) == 0 || slices.Contains(q.States, m.State)) &&
		(q.Subscription == nil || m.Subscription == *q.Subscription) &&
		(q.Topic == "" || m.Topic == q.Topic) &&
		(q.ShelfID == "" || m.ShelfID == q.ShelfID) &&
		(q.ID == "" || m.ID == q.ID) &&
		(q.Reason == "" || m.Reason == q.Reason) &&
		(q.Chain == "" || m.Chain == q.Chain) &&
		(q.DueBy.IsZero() || !m.Due.IsZero() && !m.Due.After(q.DueBy)) &&
		!m.ShelvedAt.Before(q.Since) &&
		m.ShelfID > q.After
}
