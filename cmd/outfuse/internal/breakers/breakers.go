// Package breakers opens the place that --breakers names.
package breakers

import (
	"errors"
	"fmt"
	"io"
	"net/url"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/outfuse/outfuse/breakers/redis"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/secrets"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/urlquery"
	"github.com/outfuse/outfuse/core/breaker"
)

// Forms lists what --breakers takes, for help and errors.
const Forms = "redis://… or rediss://…"

// Store is a breakers' store that owns its connections.
type Store struct {
	breaker.Store
	io.Closer
}

// Open returns a store without touching it, so any error is in the URL.
func Open(rawURL string) (Store, error) {
	if err := secrets.CheckURL(rawURL); err != nil {
		return Store{}, fmt.Errorf("--breakers: %w", err)
	}
	u, err := url.Parse(rawURL)
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Host == "" {
		return Store{}, errors.New("--breakers must be " + Forms + ", with a host, and special characters percent-encoded")
	}
	if err := urlquery.CheckRepeats(rawURL); err != nil {
		return Store{}, fmt.Errorf("--breakers: %w", err)
	}
	query := u.Query()
	key := query.Get("key")
	query.Del("key")
	u.RawQuery = query.Encode()
	opts, err := goredis.ParseURL(u.String())
	if err != nil {
		return Store{}, fmt.Errorf("--breakers: %w", err)
	}
	// The breakers try again at each sweep, and say once that the server is gone.
	opts.ContextTimeoutEnabled, opts.DialerRetries = true, 1
	logging.Disable()

	client := goredis.NewClient(opts)
	store, err := redis.New(client, redis.Config{Key: key})
	return Store{store, client}, err
}
