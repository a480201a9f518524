package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
)

type unsafeStore struct {
	*store
	risks outbox.Risk
}

func (s unsafeStore) Check(context.Context) error { return &outbox.UnsafeError{Risks: s.risks} }

func TestRunRefusesAnUnsafeStoreUnlessOnlyTheQueuesOrderIsAtRisk(t *testing.T) {
	for risks, refused := range map[outbox.Risk]bool{outbox.RiskOrder: false, outbox.RiskOrder | outbox.RiskData: true, outbox.RiskHidden: true} {
		virtually(t, func(t *testing.T, r *rig) {
			c, err := consumer.New(unsafeStore{r.store, risks}, r.source, consumer.Config{Name: "shop", Handlers: r.failing(nil)})
			r.ok(err)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if err := c.Run(ctx); (err != nil) != refused {
				t.Errorf("with the risks %b, Run returned %v", risks, err)
			}
		})
	}
}
