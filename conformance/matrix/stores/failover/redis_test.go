package failover_test

import (
	"context"
	"net"
	"sync"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/outfuse/outfuse/breakers/redis"
	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
)

func openRedis(t *testing.T, url string) (*goredis.Client, *redis.Store) {
	opts, err := goredis.ParseURL(url)
	suite.Check(t, err)
	client := goredis.NewClient(opts)
	t.Cleanup(func() { suite.Check(t, client.Close()) })
	store, err := redis.New(client, redis.Config{})
	suite.Check(t, err)
	return client, store
}

func TestBreakersLeaveARedisThatHasBecomeAReplica(t *testing.T) {
	oldPrimary, newPrimary := servers.PrivateValkey(t).URL, servers.PrivateValkey(t).URL
	address := servers.NewProxy(t, oldPrimary)
	hold := outbox.Record{Name: "hold", Value: []byte("held"), Version: 1}
	uses := map[string]func(context.Context, *redis.Store) error{
		"only getting": func(ctx context.Context, s *redis.Store) error {
			_, err := s.GetRecord(ctx, outbox.RecordQuery{Name: hold.Name})
			return err
		},
		"only listing": func(ctx context.Context, s *redis.Store) error {
			records, err := s.ListRecords(ctx, outbox.RecordsQuery{Prefix: hold.Name})
			if err == nil && len(records) == 0 {
				return outbox.ErrNotFound
			}
			return err
		},
		// On the old primary the versions differ, so this never gets as far as a write.
		"only swapping": func(ctx context.Context, s *redis.Store) error {
			return s.SwapRecord(ctx, outbox.SwapRequest{Record: hold, Old: hold.Version})
		},
	}
	stores := make(map[string]*redis.Store)
	for name, use := range uses {
		_, stores[name] = openRedis(t, address.URL)
		if use(t.Context(), stores[name]) == nil {
			t.Fatalf("%s works before there is a hold", name)
		}
	}

	// It follows a server that is down, and so hears of no later write.
	gone := servers.PrivateValkey(t)
	goneClient, _ := openRedis(t, gone.URL)
	gone.Stop()
	host, port, err := net.SplitHostPort(goneClient.Options().Addr)
	suite.Check(t, err)
	oldClient, _ := openRedis(t, oldPrimary)
	suite.Check(t, oldClient.Do(t.Context(), "replicaof", host, port).Err())
	address.MoveTo(newPrimary)

	_, onNew := openRedis(t, newPrimary)
	suite.Check(t, onNew.SwapRecord(t.Context(), outbox.SwapRequest{Record: hold}))
	var wg sync.WaitGroup
	for name, use := range uses {
		wg.Go(func() { wantSoon(t, name, func(ctx context.Context) error { return use(ctx, stores[name]) }) })
	}
	wg.Wait()
}
