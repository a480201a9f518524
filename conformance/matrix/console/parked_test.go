package console

import (
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/outbox"
)

// park gives a subscription a quarantined message, and others of its key that wait behind it.
func (s *site) park(subscription, topic, key string, ids ...string) {
	label := outbox.Label{Subscription: subscription, State: outbox.Quarantined, Reason: outbox.ReasonPermanent, Chain: strings.Repeat("a", 32)}
	for _, id := range ids {
		s.shelve(outbox.Message{Topic: topic, Key: key, ID: id}, label)
		label.State, label.Reason = outbox.Waiting, outbox.ReasonBehind
	}
}

func TestAParkedKeyIsShownAndSkipped(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.park("billing", "orders", "ann", "a1", "a2", "a3")
	suite.Check(t, s.admin.Reserve(t.Context(), "jobs", "worker"))
	s.add(outbox.Message{Topic: "jobs"})
	b := s.signIn()
	b.await("#headline", "“billing” is partly blocked")
	b.click(`[aria-label="Details of jobs"]`)
	b.click(`[aria-label="Details of billing"]`)
	b.await("#lines", "1 key blocked", "Key “ann” of “orders”", "2 behind it", "reserved", "worker")
	b.awaitCount("#problems", 0)
	b.inspect("parked")

	b.click("#to-dead")
	b.await("#letters", "blocks its key")
	b.awaitCount("#letters > li", 1)
	b.click("#letters .link")
	b.click("#message-skip")
	b.wantQuestion("Skip a message of “billing”?")
	b.click("#confirm")
	b.await("#toast", "Skipped “a1”.")

	b.click("#to-overview")
	b.await("#lines", "at “a2”", "retrying", "1 behind it")
	b.click(`[aria-label="Skip a2"]`)
	b.click("#confirm")
	b.await("#toast", "Skipped “a2”.")
}
