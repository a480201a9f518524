package redis_test

import (
	"context"
	"os"
	"os/signal"

	goredis "github.com/redis/go-redis/v9"

	"github.com/outfuse/outfuse/breakers/redis"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/sweeper"
)

func ExampleNew() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store := memory.NewStore(memory.Config{}) // in production, one from stores/
	var publisher memory.Broker               // and one from transports/

	client := goredis.NewClient(&goredis.Options{Addr: "localhost:6379", ContextTimeoutEnabled: true})
	defer client.Close()
	state, err := redis.New(client, redis.Config{})
	if err != nil {
		panic(err)
	}

	sw, err := sweeper.New(store, &publisher, sweeper.Config{Breaker: breaker.Config{Store: state}})
	if err != nil {
		panic(err)
	}
	if err := sw.Run(ctx); err != nil {
		panic(err)
	}
}
