package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

const worst = "#lines > li:first-child"

func TestAnOperatorSeesATripHoldsResetsAndReplays(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: token})
	s.sweep()
	s.add(outbox.Message{Topic: "audit"}, outbox.Message{Topic: "orders"})
	b := openBrowser(t, s.url)
	b.await("#headline", "Everything is flowing")

	s.fail("orders", "", outbox.Faulted, "HTTP 503")
	s.add(slices.Repeat([]outbox.Message{{Topic: "orders"}}, 7)...)
	b.await("#headline", "“orders” is failing")
	b.await(worst, "open", "orders", "Failing for", "next trial in")
	b.await(worst+" [data-part=pending]", "7")
	countdown := regexp.MustCompile(`next trial in .*?s`)
	first := countdown.FindString(b.text(worst))
	suite.Eventually(t, "the countdown moves", func() bool { return countdown.FindString(b.text(worst)) != first })
	b.await("#transitions > li", "open", "orders")
	b.awaitCount(worst+` .failed[d^="M"]`, 1)

	// All of this is by keyboard.
	b.tabTo(`[aria-label="Details of orders"]`)
	b.press(kb.Enter)
	b.tabTo(worst + " [data-part=hold]")
	b.press(kb.Enter)
	b.answer("Sign in", "a guess")
	b.answer("That token is wrong", token)
	b.await(worst, "HTTP 503")
	b.await("#transitions > li", "HTTP 503")
	b.answer("Hold topic “orders”?", "moving house")
	b.await(worst, "held", "moving house")
	b.await("#transitions > li", "held", "By token holder at 127.0.0.1: moving house")
	suite.Eventually(t, "the sweeper holds it", func() bool { return s.sweeper.Breakers().Status(breaker.Topic("orders")).State == breaker.Held })

	s.fail("orders", "bad", outbox.Refused, "HTTP 422")
	s.add(outbox.Message{Topic: "orders", Key: "bad", ID: "order-9", Headers: map[string]string{"tenant": "acme"}, Body: []byte("one teapot")})
	b.tabTo(`[aria-label="Reset orders"]`)
	b.press(kb.Enter)
	b.await("#question", "It is held (moving house).")
	b.answer("Reset topic “orders”?", "")
	s.awaitDelivered("orders", 8)
	b.await("#headline", "Everything is flowing")
	if !b.focused(`[aria-label="Hold orders"]`) {
		t.Error("the focus has left the row")
	}

	s.awaitDead("orders", 1)
	s.heal("orders")
	b.click("#lines a[href]")
	b.await("#letters", "order-9", "refused", "HTTP 422")
	b.click("#letters .link")
	b.await("#message", "one teapot", "acme")
	b.click("#message-replay")
	b.answer("Replay 1 message?", "")
	s.awaitDelivered("orders", 9)
	b.await("#no-letters", "No messages match")
	if got := s.broker.Messages("orders")[8]; got.ID != "order-9" {
		t.Errorf("the last message is %+v", got)
	}
}

func (s *site) awaitDead(topic string, n int) {
	s.t.Helper()
	suite.Eventually(s.t, fmt.Sprintf("%s has %d dead letters", topic, n), func() bool { return s.topic(topic).Dead == n })
}

func TestBulkActionsAskFirstAndTouchOnlyWhatWasAskedAbout(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.bury("a", 1200)
	s.bury("b", 60)
	b := openBrowser(t, s.url+"/#token=t")
	b.await("#sign", "Sign out")
	if address := evaluate[string](b, "location.href"); strings.Contains(address, "token") {
		t.Errorf("the address is still %s", address)
	}

	b.click("#to-dead")
	b.awaitCount("#letters > li", 50)
	b.search("b" + kb.Enter)
	b.await("#letters > li .link", "b0")
	b.click("#later")
	b.awaitCount("#letters > li", 10)
	b.click("#pick-page")
	b.click("#drop")
	b.answer("Drop 10 messages?", "") // Enter alone cancels
	b.awaitCount("#question", 0)
	b.click("#replay")
	b.answer("Replay 10 messages?", "")
	b.await("#toast", "Replayed 10 messages.")
	b.awaitCount("#letters > li", 50)

	b.do(chromedp.Navigate(s.url + "/#dead?topic=a"))
	b.await("#letters > li .link", "a0")
	b.click("#drop")
	b.await("#question", "Drop 1,200 messages?", "All that match topic “a”")
	s.bury("a", 1)
	b.click("#confirm")
	b.await("#toast", "Dropped 1,200 messages.")
	if a, other := s.topic("a"), s.topic("b"); a.Dead != 1 || other.Dead != 50 || other.Pending != 10 {
		t.Errorf("left are %+v and %+v", a, other)
	}

	b.click("#to-overview")
	b.click(`[aria-label="Details of b"]`)
	b.click("[data-part=purge]")
	b.await("#question", "Delete 10 pending messages?")
	s.add(outbox.Message{Topic: "b"})
	b.click("#confirm")
	b.await("#toast", "Purged 10 messages.")
	if got := s.topic("b").Pending; got != 1 {
		t.Errorf("%d are pending, want the one that came later", got)
	}
}

func TestADropSparesWhatIsQuarantinedWhileItAsks(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	retrying := s.shelve(outbox.Message{Topic: "t", ID: "retrying"}, outbox.Label{Subscription: "mail", State: outbox.Dead})
	s.shelve(outbox.Message{Topic: "t", ID: "hopeless"}, outbox.Label{Subscription: "mail", State: outbox.Quarantined})
	b := openBrowser(t, s.url+"/#token=t")
	b.await("#sign", "Sign out")
	b.do(chromedp.Navigate(s.url + "/#dead?state=quarantined"))
	b.click("#drop")
	b.await("#question", "Drop 1 message?")
	suite.Check(t, s.store.Relabel(t.Context(), outbox.RelabelRequest{
		Slot: outbox.Slot{ShelfID: retrying, Version: 1}, Label: outbox.Label{Subscription: "mail", State: outbox.Quarantined, ShelvedAt: time.Now()},
	}))
	b.click("#confirm")
	b.await("#toast", "Dropped 1 message.")
	_, err := s.admin.Show(t.Context(), retrying)
	suite.Check(t, err)
}

func TestATopicThatLosesEveryMessageIsNotFlowing(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{})
	s.shelve(outbox.Message{Topic: "audit", ID: "old"}, outbox.Label{State: outbox.Dead})
	s.fail("orders", "", outbox.Unsendable, "too large")
	s.sweep()
	b := openBrowser(t, s.url)
	s.add(outbox.Message{Topic: "orders"})
	b.await("#headline", "“orders” is getting nothing through")
	b.await(worst, "erring", "Last failed")
}

func TestUsersTextStaysText(t *testing.T) {
	const (
		markup  = `<img src=x onerror="throw 1">'"&amp;#?%/` + "\x1b[31m\u202e\n"
		spelled = `<img src=x onerror="throw 1">'"&amp;#?%/\x1b[31m\u202e`
	)
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	s.fail(markup, markup, outbox.Ambiguous, "error "+markup)
	s.add(outbox.Message{
		Topic: markup, Key: markup, ID: "id " + markup, Type: markup, Headers: map[string]string{"name " + markup: "value " + markup},
		Body: []byte("body </pre><script>throw 2</script>" + markup),
	}, outbox.Message{Topic: markup, Key: "fine"})
	s.sweep()
	b := openBrowser(t, s.url+"/#token=t")
	wantNoMarkup := func() {
		t.Helper()
		if n := evaluate[int](b, `document.querySelectorAll("img, script").length`); n != 2 {
			t.Errorf("there are %d images and scripts, want only the console's own two", n)
		}
	}

	b.await("#headline", spelled, "partly blocked")
	b.click(worst + " [data-part=toggle]")
	b.await(worst+" .blocked", "Key “"+spelled, "error "+spelled)
	b.inspect("markup")
	b.click(worst + " .blocked button")
	b.answer("id "+spelled, "")
	s.awaitDead(markup, 1)
	b.click(worst + " [data-part=main]")
	b.answer("Hold topic “"+spelled, "<b>why</b>")
	b.await("#transitions", spelled, "<b>why</b>")

	b.click(worst + " a[href]")
	b.await("#letters", "id "+spelled, "error "+spelled)
	b.click("#letters .link")
	b.await("#message", "name "+spelled, "value "+spelled, "body </pre><script>throw 2</script>"+spelled)
	b.inspect("markup-message")
	wantNoMarkup()
}

func TestFiveThousandTopicsPutFiftyRowsOnThePage(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{})
	for i := range 5000 {
		s.add(outbox.Message{Topic: fmt.Sprintf("customer-%04d", i)})
	}
	s.add(slices.Repeat([]outbox.Message{{Topic: "customer-4321"}}, 100_000)...)
	suite.Check(t, s.admin.Hold(t.Context(), breaker.Topic("customer-4321"), ""))
	b := openBrowser(t, s.url)
	b.await(worst, "held", "customer-4321", "95,001+")
	b.await("#total-pending", "100,000+")
	b.await("#problems", "no sweeper is running")
	b.awaitCount("#lines > li", 50)
	b.click("#more-lines button")
	b.await("#more-lines", "100 of 5,000")
	b.search("4999")
	b.awaitCount("#lines > li", 1)
	b.await(worst, "customer-4999")

	s.server.Close()
	b.await("#offline", "the server doesn't answer", "This is how it was at")
}

func TestOnlyWhatIsAllowedIsOffered(t *testing.T) {
	mayHold := func(_ *http.Request, action admin.Action) (string, error) {
		if action != admin.ActionRead && action != admin.ActionHold {
			return "", errors.New("no")
		}
		return "on-call", nil
	}
	s := newSite(t, admin.HandlerConfig{Authorize: mayHold})
	s.shelve(outbox.Message{Topic: "orders", ID: "order-1", Body: []byte("secret")}, outbox.Label{State: outbox.Dead})
	b := openBrowser(t, s.url)
	b.awaitCount("body[data-offers]", 1)
	b.click(worst + " [data-part=toggle]")
	b.awaitCount("[data-action]", 1)
	b.awaitCount("#read-only, #locked", 0)
	b.click("#to-dead")
	b.click("#letters .link")
	b.await("#message", "order-1", "You may not see the body")
	if strings.Contains(b.text("body"), "secret") || b.count("[data-action]") > 0 {
		t.Errorf("the page shows %s", b.text("body"))
	}
}

func TestAPageOfAnotherOriginCannotAct(t *testing.T) {
	// It stands for an application that goes by cookies, which a browser sends by itself.
	s := newSite(t, admin.HandlerConfig{Authorize: func(*http.Request, admin.Action) (string, error) { return "anyone", nil }})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method=post enctype=text/plain action="%s/api/hold">
			<input name='{"name":"orders","reason":"' value='"}'><button>Go</button></form>`, s.url)
	}))
	defer other.Close()
	const hold = `fetch(%s, {method: "POST", mode: %s, headers: {"Content-Type": "application/json"}, body: '{"name":"orders"}'}).then((r) => r.ok, () => false)`

	b := openBrowser(t, other.URL)
	evaluate[bool](b, hold, s.url+"/api/hold", "no-cors")
	_, err := chromedp.RunResponse(b.ctx, chromedp.Click("button"))
	suite.Check(t, err)
	b.await("body", "a page of another origin may not act")
	if got := s.topic("orders").Breaker; got != "" {
		t.Fatalf("the breaker is %s", got)
	}

	b.do(chromedp.Navigate(s.url))
	if !evaluate[bool](b, hold, s.url+"/api/hold", "cors") || s.topic("orders").Breaker != breaker.Held {
		t.Error("the console's own origin can't act either, so this test shows nothing")
	}
}
