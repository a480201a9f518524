package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/transports"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
)

func (a *app) consume(cmd *cobra.Command) {
	cmd.Use = "consume --from URL --subscription NAME --to URL"
	cmd.Short = "Post a broker's messages to an HTTP service, behind a breaker"
	cmd.Long = `Post each message of a subscription to an HTTP service, as a webhook, until stopped.

After --threshold failures in a row the consumer pauses, and the messages stay in the
broker. After --break it tries the --probe, or else one message, and goes on if that passes.
A message that the service refuses (413 or 422), or that keeps failing while others get
through, is quarantined in the --store: see "outfuse dead". The later messages of its key
wait there until it is replayed, skipped or dropped.`
	cmd.Example = `  outfuse consume --from amqp://localhost --subscription emails --to http://localhost:8080/send
  outfuse consume --from 'kafka://localhost:9092?topic=orders' --subscription billing \
    --to https://billing.internal/hooks --probe https://billing.internal/healthz`

	var from transports.Origin
	var ops operations
	to := defaultService()
	cfg := consumer.Config{Concurrency: 16, MaxAttempts: 3, TTL: time.Hour, MaxRedeliveries: 10}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&from.URL, "from", "", "the broker's `URL`: "+transports.SourceForms)
	settings.Expand(flags, "from")
	flags.Var(name(&cfg.Name), "subscription", "the queue, topic or subject to read, and the name of this consumer")
	to.define(flags)
	complete(cmd, "backoff", backoffs()...)
	flags.Var(count(&cfg.Concurrency), "concurrency", "most messages posted at once")
	flags.Var(count(&cfg.MaxAttempts), "max-attempts", "failures of its own that quarantine a message")
	flags.Var(duration(&cfg.TTL), "ttl", "quarantine a message that has failed for this long, outages aside")
	flags.BoolVar(&cfg.PassQuarantined, "pass-quarantined", false, "let a key go on, out of order, past a quarantined message")
	flags.Var(count(&cfg.MaxRedeliveries), "max-redeliveries", "move a message to the store after this many, before the broker drops it")
	ops.define(flags)

	cmd.RunE = a.action(func(ctx context.Context, _ []string) error {
		if from.URL == "" || cfg.Name == "" || to.URL == "" {
			return misuse("consume needs --from, --subscription and --to")
		}
		if from.Subscription, from.TLS = cfg.Name, to.TLS; to.TLS != (transports.TLSFiles{}) && !from.UsesTLS() && !to.usesTLS() {
			return misuse("--ca-file, --cert-file and --key-file need " + to.Needs("ca-file"))
		}
		source, err := from.Open()
		if err == nil {
			err = to.open()
		}
		if err != nil {
			return usageError{fmt.Errorf("--%w", err)}
		}
		defer to.publishers.Close()

		if err := ops.open(ctx, a); err != nil {
			return err
		}
		defer ops.close()
		a.store.Create, cfg.Logger, cfg.Observers, to.guard.Observers = true, a.log, ops.observers(), ops.observers()
		return a.withBreakers(ctx, func(store stores.Store, shared breaker.Store) error {
			handler, err := to.handler(cfg.Name, shared, a.log)
			if err != nil {
				return usageError{err}
			}
			cfg.Handlers = []consumer.Handler{handler}
			cfg.Breaker = consumer.BreakerConfig{Store: shared, Cooldown: to.guard.Cooldown, Backoff: to.guard.Backoff, Manual: to.guard.Manual}
			c, err := consumer.New(store, source, cfg)
			if err != nil {
				return usageError{err}
			}
			view, err := viewOf(shared)
			if err != nil {
				return err
			}
			return ops.during(store, admin.Config{Consumers: []*consumer.Consumer{c}, Breakers: view}, func() error {
				return a.consumeUntilStopped(ctx, store, c)
			})
		})
	})
}

func (a *app) consumeUntilStopped(ctx context.Context, store stores.Store, c *consumer.Consumer) error {
	if err := a.serve(ctx, "consumer", store, harmlessToConsuming, c.Run); err != nil {
		return err
	}
	stats := c.Stats()
	a.log.Info("consumer stopped", "handled", stats.Handled, "quarantined", stats.Quarantined)
	return nil
}
