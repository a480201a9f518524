package console

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/guard"
	"github.com/outfuse/outfuse/core/outbox"
)

var evening = flag.Duration("evening", 0, "let the shop trade this long before its pictures are taken, to fill the charts")

// This test also takes the README's picture: see docs/console.md.
func TestABadNightIsShownWorstFirst(t *testing.T) {
	s := newSite(t, admin.HandlerConfig{Token: "t"})
	var smtpDown atomic.Bool
	s.sweep()
	s.sendReceipts(&smtpDown)
	suite.Start(t, s.trade)

	time.Sleep(*evening * 7 / 10)
	s.fail("payments", "", outbox.Faulted, "payments.example.com answered HTTP 503 Service Unavailable")
	s.fail("orders", "customer-0", outbox.Refused, "HTTP 422: the delivery address has no postcode")
	for i := range 3 {
		s.add(outbox.Message{
			Topic: "orders", Key: "customer-0", Type: "order.placed", ContentType: "application/json",
			Headers: map[string]string{"tenant": "north"}, Body: fmt.Appendf(nil, `{"order":%d,"item":"teapot","postcode":null}`, 9000+i),
		})
	}
	suite.Eventually(t, "payments trips", func() bool { return s.topic("payments").Breaker == breaker.Open })
	time.Sleep(*evening / 10)
	smtpDown.Store(true)
	time.Sleep(*evening / 10)
	suite.Check(t, s.admin.Hold(admin.WithOperator(t.Context(), "on-call"), breaker.Topic("analytics"), "the warehouse is being migrated"))
	time.Sleep(*evening / 10)

	b := openBrowser(t, s.url+"/#token=t")
	b.await("#headline", "1 topic and 1 dependency are failing")
	for i, name := range []string{"payments", "smtp", "analytics"} {
		b.await(fmt.Sprintf("#lines > li:nth-child(%d) .name", i+1), name)
	}
	b.await("#lines", "receipts", "shipping", "connection refused")
	b.await("#transitions", "smtp", "payments", "By on-call")
	b.inspect("overview")
	b.click(worst + " [data-part=toggle]")
	b.await(worst, "relay-1")
	b.inspect("details")
	b.click("#to-dead")
	b.awaitCount("#letters > li", 3)
	b.click("#letters input")
	b.inspect("letters")
	b.click("#drop")
	b.await("#question", "Drop 1 message?")
	b.inspect("question")
	b.click("#cancel")
	b.click("#letters .link")
	b.await("#message", "teapot")
	b.inspect("message")
}

func (s *site) trade(ctx context.Context) error {
	random := rand.New(rand.NewPCG(1, 2))
	for tick, n := time.Tick(100*time.Millisecond), 0.0; ctx.Err() == nil; n++ {
		for i, topic := range []string{"orders", "payments", "shipping", "analytics"} {
			pace := float64(3+2*i) * (1 + 0.3*math.Sin(n/170+float64(i)))
			for range int(2 * pace * random.Float64()) {
				s.add(outbox.Message{Topic: topic, Key: fmt.Sprint("customer-", 1+random.IntN(500))})
			}
		}
		<-tick
	}
	return nil
}

func (s *site) sendReceipts(down *atomic.Bool) {
	smtp, err := guard.New("smtp", s.store, guard.Config{Cooldown: 45 * time.Second, Logger: quiet()})
	suite.Check(s.t, err)
	send := func(context.Context) error {
		if down.Load() {
			return errors.New("dial tcp 192.0.2.25:587: connection refused")
		}
		return nil
	}
	c, err := consumer.New(s.store, s.broker.Source("orders", "receipts"), consumer.Config{
		Name: "receipts", Logger: quiet(),
		Handlers: []consumer.Handler{{
			Calls: []*guard.Guard{smtp}, Handle: func(ctx context.Context, _ outbox.Message) error { return smtp.Do(ctx, send) },
		}},
	})
	suite.Check(s.t, err)
	suite.Start(s.t, c.Run)
}
