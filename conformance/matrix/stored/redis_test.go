package stored_test

import (
	"encoding/json"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/outfuse/outfuse/breakers/redis"
	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// redisKind opens no site, since Redis holds only the breakers.
func redisKind() kind { return kind{name: "redis", extension: ".json"} }

// redisDump is the fields of each hash, by its key.
type redisDump map[string]map[string]string

// openRedis starts a server of its own, since the default key is part of the format.
func openRedis(t *testing.T) (*goredis.Client, breaker.Store) {
	opts, err := goredis.ParseURL(servers.PrivateValkey(t).URL)
	suite.Check(t, err)
	client := goredis.NewClient(opts)
	t.Cleanup(func() { suite.Check(t, client.Close()) })
	breakers, err := redis.New(client, redis.Config{})
	suite.Check(t, err)
	return client, breakers
}

func freezeRedis(t *testing.T, f fixture) {
	client, breakers := openRedis(t)
	a, d, dump := newAdmin(t, memory.NewStore(memory.Config{}), breakers), drawn{}, redisDump{}
	giveOrders(t, a)
	inspectBreakers(t, a, breakers, d)
	keys, err := client.Keys(t.Context(), "*").Result()
	suite.Check(t, err)
	for _, key := range keys {
		dump[key], err = client.HGetAll(t.Context(), key).Result()
		suite.Check(t, err)
	}
	suite.Check(t, f.write(t, indented(t, dump), d))
}

func TestAHoldThatAnEarlierReleaseLeftInRedisHolds(t *testing.T) {
	t.Parallel()
	redisKind().eachFixture(t, func(t *testing.T, text []byte, want drawn) {
		client, breakers := openRedis(t)
		var dump redisDump
		suite.Check(t, json.Unmarshal(text, &dump))
		for key, fields := range dump {
			suite.Check(t, client.HSet(t.Context(), key, fields).Err())
		}
		store := memory.NewStore(memory.Config{})
		a, got := newAdmin(t, store, breakers), drawn{}
		inspectBreakers(t, a, breakers, got)
		same(t, "drawn values", got, want)

		tx := store.Begin()
		_, err := store.Add(t.Context(), tx, append(held(), twin())...)
		suite.Check(t, err)
		suite.Check(t, tx.Commit())
		sameMessages(t, "sent during the hold", drain(t, store, breakers), []outbox.Message{twin()})
		suite.Check(t, a.Reset(t.Context(), breaker.Topic(heldTopic)))
		sameMessages(t, "sent after the reset", drain(t, store, breakers), held())
	})
}
