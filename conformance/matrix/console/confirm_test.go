package console

import (
	"fmt"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// These tests check that what is done is exactly what the operator confirmed.

func (s *site) bury(topic string, n int) {
	for i := range n {
		s.shelve(outbox.Message{Topic: topic, ID: fmt.Sprint(topic, i)}, outbox.Label{State: outbox.Dead, Reason: outbox.ReasonRefused})
	}
}

// signIn opens the console with the token "t".
func (s *site) signIn() *browser {
	b := openBrowser(s.t, s.url+"/#token=t")
	b.await("#sign", "Sign out")
	return b
}

// wantNow doesn't wait, for what must never be wrong even for a moment.
func (b *browser) wantNow(selector, text string) {
	b.t.Helper()
	if shown := b.text(selector); shown != text {
		b.t.Fatalf("%s shows %q, want %q", selector, shown, text)
	}
}

func (b *browser) wantQuestion(title string) {
	b.t.Helper()
	b.awaitCount("#question", 1)
	b.wantNow("#question-title", title)
}

func TestAFilterThatIsTypedButNotEnteredNarrowsADrop(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.bury("orders", 2)
	s.bury("emails", 3)
	s.bury("audit", 1)
	b := s.signIn()
	b.becomePhone()
	b.click("#to-dead")
	b.awaitCount("#letters > li", 6)
	b.tap("[name=topic]")
	b.press("orders")
	b.tap("#drop")
	b.wantQuestion("Drop 2 messages?")
	b.await("#question", "topic “orders”")
	b.tap("#confirm")
	b.await("#toast", "Dropped 2 messages.")

	// Some browsers leave the focus in the field when a button is tapped, and so report no change.
	evaluate[string](b, `document.querySelector("[name=topic]").value = "audit"`)
	evaluate[bool](b, `document.querySelector("#replay").onclick(), true`)
	b.wantQuestion("Replay 1 message?")
	if got := s.topic("emails").Dead; got != 3 {
		t.Errorf("%d of the other topic's letters are left", got)
	}
}

func TestASelectionNeverWidens(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.bury("a", 160)
	b := s.signIn()
	b.click("#to-dead")
	b.click(`[aria-label="Select a0"]`)
	b.wantNow("#drop", "Drop 1")

	_, err := s.admin.Replay(t.Context(), admin.Filter{ID: "a0"}, admin.ReplayOptions{})
	suite.Check(t, err)
	b.await("#letters .link", "a1")
	b.wantNow("#drop", "Drop 1")
	b.click("#drop")
	b.await("#toast", "None of the selected messages")
	b.wantNow("#drop", "Drop 1")
	b.click("#unpick")

	b.click(`[aria-label="Select a1"]`)
	b.click("#later")
	b.wantNow("#drop", "Drop 1")
	b.await("#letters .link", "a51")
	b.await("#picked", "1 selected, 1 not on this page")
	b.inspect("selection")
	b.search("a")
	b.click("#drop")
	b.wantQuestion("Drop 1 message?")
	b.click("#cancel")

	// That is more than one request can name, and one of them goes before the question.
	for _, first := range []string{"a1", "a51", "a101"} {
		b.awaitCount(fmt.Sprintf(`[aria-label="Select %s"]`, first), 1)
		b.click("#pick-page")
		b.click("#later")
	}
	_, err = s.admin.Replay(t.Context(), admin.Filter{ID: "a7"}, admin.ReplayOptions{})
	suite.Check(t, err)
	b.click("#drop")
	b.wantQuestion("Drop 149 messages?")
	b.await("#question", "1 of the 150")
	b.click("#confirm")
	b.await("#toast", "Dropped 149 messages.")
	if got := s.topic("a").Dead; got != 9 {
		t.Errorf("%d are left, want the 9 of the last page", got)
	}
}

func TestAResetAsksAgainIfTheTopicWasHeldMeanwhile(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	orders := breaker.Topic("orders")
	suite.Check(t, s.admin.Trip(t.Context(), orders, ""))
	b := s.signIn()
	b.click(`[aria-label="Reset orders"]`)
	b.wantQuestion("Reset topic “orders”?")
	suite.Check(t, s.admin.Hold(t.Context(), orders, "the receiver loses data"))
	b.click("#confirm")
	suite.Eventually(t, "it answers", func() bool { return b.count("#question")+len(b.text("#toast")) > 0 })
	if got := s.topic("orders").Breaker; got != breaker.Held {
		t.Fatalf("the hold was lifted: the breaker is %q", got)
	}
	b.await("#question", "has changed", "held", "the receiver loses data")
	if !b.focused("#cancel") {
		t.Error("a second Enter would lift the hold unread")
	}
	b.inspect("asks-again")
	b.click("#confirm")
	b.await("#toast", "Reset “orders”.")
	if got := s.topic("orders").Breaker; got == breaker.Held {
		t.Error("the second answer did nothing")
	}
}

func TestAHoldAsksAgainAndKeepsItsReason(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.add(outbox.Message{Topic: "orders"})
	b := s.signIn()
	b.click(`[aria-label="Hold orders"]`)
	b.wantQuestion("Hold topic “orders”?")
	suite.Check(t, s.admin.Trip(t.Context(), breaker.Topic("orders"), "a drill"))
	b.answer("Hold", "moving house")
	b.await("#question", "has changed", "a drill")
	b.click("#confirm")
	b.await(worst, "held", "moving house")
}

func TestADropSparesALetterFromASlowClock(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.bury("a", 2)
	b := s.signIn()
	b.click("#to-dead")
	b.awaitCount("#letters > li", 2)
	b.click("#drop")
	b.wantQuestion("Drop 2 messages?")
	suite.Check(t, s.store.PutShelved(t.Context(), outbox.Shelved{
		Slot: outbox.Slot{ShelfID: "0"}, Label: outbox.Label{State: outbox.Dead, ShelvedAt: time.Now().Add(-time.Hour)},
		Message: outbox.Message{Topic: "a", ID: "late"},
	}))
	b.click("#confirm")
	b.await("#toast", "Dropped 2 messages.")
	_, err := s.admin.Show(t.Context(), "0")
	suite.Check(t, err)
}

func TestAPurgeAsksAgainIfItsBacklogHasGrown(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	open := s.store.Begin()
	_, err := s.store.Add(t.Context(), open, outbox.Message{Topic: "orders"})
	suite.Check(t, err)
	s.add(outbox.Message{Topic: "orders"})
	b := s.signIn()
	b.click(`[aria-label="Details of orders"]`)
	b.click("[data-part=purge]")
	b.wantQuestion("Delete 1 pending message?")
	suite.Check(t, open.Commit())
	b.click("#confirm")
	suite.Eventually(t, "it answers", func() bool { return b.count("#question")+len(b.text("#toast")) > 0 })
	b.wantNow("#question-title", "Delete 2 pending messages?")
	b.click("#confirm")
	b.await("#toast", "Purged 2 messages.")
}

func TestASkipIsNotRepeatedOnAReplayedMessage(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.fail("orders", "bad", outbox.Ambiguous, "HTTP 500")
	s.add(outbox.Message{Topic: "orders", Key: "bad", ID: "1"}, outbox.Message{Topic: "orders", Key: "fine"})
	s.sweep()
	b := s.signIn()
	b.click(`[aria-label="Details of orders"]`)
	b.click(`[aria-label="Skip 1"]`)
	b.awaitCount("#question", 1)
	_, err := s.admin.Skip(t.Context(), outbox.Ref{Topic: "orders", Key: "bad"})
	suite.Check(t, err)
	_, err = s.admin.Replay(t.Context(), admin.Filter{}, admin.ReplayOptions{})
	suite.Check(t, err)
	b.click("#confirm")
	suite.Eventually(t, "it answers", func() bool { return b.text("#toast") != "" })
	b.wantNow("#toast", "“1” no longer blocks its key as it did, so it was not skipped.")
	if got := s.topic("orders").Dead; got != 0 {
		t.Errorf("there are %d dead letters", got)
	}
}

func TestDropAllSparesWhatAConsumerWillRetry(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.bury("a", 1)
	s.shelve(outbox.Message{Topic: "a", ID: "retrying"}, outbox.Label{Subscription: "mail", State: outbox.Dead, Reason: outbox.ReasonRedelivered})
	b := s.signIn()
	b.click("#to-dead")
	b.awaitCount("#letters > li", 2)
	b.click("#drop")
	b.wantQuestion("Drop 1 message?")
	b.await("#question", "except any that consumers are still retrying")
	b.click("#confirm")
	b.awaitCount("#letters > li", 1)
	b.click("#letters input")
	b.click("#drop")
	b.wantQuestion("Drop 1 message?")
}
