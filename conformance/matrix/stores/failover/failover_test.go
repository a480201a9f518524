// Package failover_test moves a store's address to a new primary, while the old one stays up and
// keeps its connections.
package failover_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/conformance/storetest"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

func TestMain(m *testing.M) { servers.Main(m) }

const (
	// promised is how soon after the address has moved everything must work again.
	promised = 10 * time.Second
	// poolSize is more connections than one call has retries.
	poolSize = 14
)

var quiet = slog.New(slog.DiscardHandler)

// app is a process with a pool of its own.
type app struct {
	store interface {
		outbox.Store
		Migrate(ctx context.Context) error
	}
	begin func(context.Context) (storetest.Tx, error)
	once  func(context.Context, outbox.InboxEntry) (committed bool, err error)
	// fillPool opens all the connections that the pool keeps.
	fillPool func()
}

// opener starts an app whose tables have the prefix.
type opener func(t *testing.T, url, prefix string) app

func sqlApp(t *testing.T, db *sql.DB, store suite.SQLStore) app {
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	t.Cleanup(func() { suite.Check(t, db.Close()) })
	return app{
		store: store, begin: suite.BeginSQL(db, store),
		once: func(ctx context.Context, e outbox.InboxEntry) (bool, error) {
			return store.Once(ctx, e, func(context.Context, *sql.Tx) error { return nil })
		},
		fillPool: func() {
			for range poolSize - 2 {
				conn, err := db.Conn(t.Context())
				suite.Check(t, err)
				defer conn.Close()
			}
		},
	}
}

func (a app) add(ctx context.Context, topic string) error {
	tx, err := a.begin(ctx)
	if err != nil {
		return err
	}
	if _, err := tx.Add(ctx, outbox.Message{Topic: topic}); err != nil {
		return errors.Join(err, tx.Rollback(ctx))
	}
	return tx.Commit(ctx)
}

func (a app) hasPending(ctx context.Context, topic string) error {
	backlogs, err := a.store.Count(ctx, outbox.CountQuery{Topics: []string{topic}, Limit: 1})
	if err == nil && backlogs[0].Count == 0 {
		return errors.New("no message is pending")
	}
	return err
}

// fleet has an app for each way of using a store, so that none is helped by another's writes.
type fleet struct {
	sweeper, reader, writer, consumer, migrator app
	// onNew connects straight to the new primary, and migratedOnNew to the migrator's tables there.
	onNew, migratedOnNew app
	broker               *memory.Broker
}

// startFleet connects to address. The tables with that prefix must exist behind it.
func startFleet(t *testing.T, open opener, address, newPrimary, prefix string) *fleet {
	f := &fleet{
		sweeper: open(t, address, prefix), reader: open(t, address, prefix), writer: open(t, address, prefix),
		consumer: open(t, address, prefix), migrator: open(t, address, prefix+"later_"),
		onNew: open(t, newPrimary, prefix), migratedOnNew: open(t, newPrimary, prefix+"later_"), broker: new(memory.Broker),
	}
	s, err := sweeper.New(f.sweeper.store, outbox.Router{Exact: map[string]outbox.Publisher{"swept": f.broker}}, sweeper.Config{Logger: quiet})
	suite.Check(t, err)
	suite.Start(t, s.Run)
	suite.Check(t, f.writer.add(t.Context(), "swept"))
	suite.Eventually(t, "the sweeper is at work", func() bool { return len(f.broker.Messages("swept")) == 1 })
	suite.Eventually(t, "it has acknowledged", func() bool { return f.reader.hasPending(t.Context(), "swept") != nil })
	return f
}

func (f *fleet) fillPools() {
	for _, a := range []app{f.sweeper, f.reader, f.writer, f.consumer, f.migrator} {
		a.fillPool()
	}
}

// wantOnNewPrimary is called when the address has moved.
func (f *fleet) wantOnNewPrimary(t *testing.T, name string) {
	if err := errors.Join(f.onNew.add(t.Context(), "swept"), f.onNew.add(t.Context(), "read")); err != nil {
		t.Error(err)
		return
	}
	var wg sync.WaitGroup
	for use, works := range map[string]func(context.Context) error{
		"sweeping": func(context.Context) error {
			if len(f.broker.Messages("swept")) < 2 {
				return errors.New("nothing has arrived")
			}
			return nil
		},
		"only reading": func(ctx context.Context) error { return f.reader.hasPending(ctx, "read") },
		"only adding": func(ctx context.Context) error {
			return errors.Join(f.writer.add(ctx, "written"), f.onNew.hasPending(ctx, "written"))
		},
		"the inbox": func(ctx context.Context) error {
			entry := outbox.InboxEntry{Subscription: "billing", ID: outbox.NewID(), Expires: time.Now().Add(time.Hour)}
			if _, err := f.consumer.once(ctx, entry); err != nil {
				return err
			}
			if again, err := f.onNew.once(ctx, entry); again || err != nil {
				return errors.Join(err, errors.New("the new primary lacks the entry"))
			}
			return nil
		},
		"migrating": func(ctx context.Context) error {
			return errors.Join(f.migrator.store.Migrate(ctx), f.migratedOnNew.store.Check(ctx))
		},
	} {
		wg.Go(func() { wantSoon(t, name+", "+use, works) })
	}
	wg.Wait()
}

// wantSoon wants a try that begins within the promised time to succeed.
func wantSoon(t *testing.T, what string, try func(context.Context) error) {
	began := time.Now()
	for {
		late := time.Since(began) > promised
		err := try(t.Context())
		if err == nil {
			t.Logf("%s: works after %v", what, time.Since(began).Round(100*time.Millisecond))
			return
		}
		if late {
			t.Errorf("%s: still fails %v after the address moved: %v", what, promised, err)
			return
		}
		time.Sleep(250 * time.Millisecond)
	}
}
