// Package redis keeps the shared state of breakers in Redis or Valkey, through go-redis.
package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// Config configures a [Store]. Its zero value is ready for production.
type Config struct {
	// Key names the hash that holds the state. Outboxes that share it share their breakers.
	// It defaults to "outfuse:breakers".
	Key string
}

// Store is a [breaker.Store]. Each record is a field of one hash, so it works on a cluster too.
// The field holds the version, a space and the value.
type Store struct {
	client redis.Cmdable
	key    string
}

var _ breaker.Store = (*Store)(nil)

// New returns a store on the application's client, without touching the server. The client should
// have ContextTimeoutEnabled set, or a server that hangs holds up each sweep for its read timeout.
func New(client redis.Cmdable, cfg Config) (*Store, error) {
	if client == nil {
		return nil, errors.New("redis: a client is required")
	}
	return &Store{client: client, key: cmp.Or(cfg.Key, "outfuse:breakers")}, nil
}

// GetRecord implements [outbox.Records].
func (s *Store) GetRecord(ctx context.Context, q outbox.RecordQuery) (outbox.Record, error) {
	var get *redis.StringCmd
	if err := s.onPrimary(ctx, func(p redis.Pipeliner) { get = p.HGet(ctx, s.key, q.Name) }); err != nil {
		return outbox.Record{}, err
	}
	field, err := get.Result()
	if errors.Is(err, redis.Nil) {
		return outbox.Record{}, outbox.ErrNotFound
	}
	if err != nil {
		return outbox.Record{}, fmt.Errorf("redis: %w", err)
	}
	return s.decode(q.Name, field)
}

// ListRecords implements [outbox.Records]. It reads the whole hash, in which only the breakers that
// aren't closed have a field.
func (s *Store) ListRecords(ctx context.Context, q outbox.RecordsQuery) ([]outbox.Record, error) {
	var getAll *redis.MapStringStringCmd
	if err := s.onPrimary(ctx, func(p redis.Pipeliner) { getAll = p.HGetAll(ctx, s.key) }); err != nil {
		return nil, err
	}
	fields, err := getAll.Result()
	if err != nil {
		return nil, fmt.Errorf("redis: %w", err)
	}
	var records []outbox.Record
	for name, field := range fields {
		if !strings.HasPrefix(name, q.Prefix) {
			continue
		}
		record, err := s.decode(name, field)
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// SwapRecord implements [outbox.Records].
func (s *Store) SwapRecord(ctx context.Context, r outbox.SwapRequest) error {
	return s.swap(ctx, r.Record.Name, r.Old, fmt.Sprintf("%d %s", r.Record.Version, r.Record.Value))
}

// DeleteRecord implements [outbox.Records].
func (s *Store) DeleteRecord(ctx context.Context, r outbox.DeleteRequest) error {
	return s.swap(ctx, r.Name, r.Version, "")
}

// swapScript compares versions as text, since Lua's numbers can't hold every int64.
const swapScript = `
local name, old, new = ARGV[1], ARGV[2], ARGV[3]
local field = redis.call('HGET', KEYS[1], name)
if (field and string.match(field, '^%d+') or '0') ~= old then return 0 end
if new == '' then return redis.call('HDEL', KEYS[1], name) end
redis.call('HSET', KEYS[1], name, new)
return 1`

// once keeps the client from repeating a command whose reply is lost. A swap would then find its own
// write, and report a conflict.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// swap replaces a field that has version old, or deletes it if field is empty.
func (s *Store) swap(ctx context.Context, name string, old int64, field string) error {
	const keyAt = 3
	eval := redis.NewCmd(ctx, "eval", swapScript, 1, s.key, name, old, field)
	eval.SetFirstKeyPos(keyAt)
	if err := s.onPrimary(ctx, func(p redis.Pipeliner) { _ = p.Process(ctx, once{eval}) }); err != nil {
		return err
	}
	switch {
	case eval.Err() != nil:
		return fmt.Errorf("redis: %w", eval.Err())
	case eval.Val() == int64(0):
		return outbox.ErrConflict
	default:
		return nil
	}
}

// onPrimary runs the command that queue adds, which then has its own result or error.
//
// After a failover, the client keeps its connections to the old primary, where reads would miss
// every new hold. It closes a connection only when a write is refused there. So each command follows
// a write that changes nothing: no record has an empty name.
func (s *Store) onPrimary(ctx context.Context, queue func(redis.Pipeliner)) error {
	pipeline := s.client.Pipeline()
	pipeline.HDel(ctx, s.key, "")
	queue(pipeline)
	_, err := pipeline.Exec(ctx)
	_, isReply := errors.AsType[redis.Error](err)
	switch {
	case redis.IsReadOnlyError(err):
		return fmt.Errorf("redis: connect to the primary: %w", err)
	case err != nil && !isReply:
		return fmt.Errorf("redis: %w", err)
	default:
		return nil // a primary that refuses writes, as when its disk is full, can still be read
	}
}

func (s *Store) decode(name, field string) (outbox.Record, error) {
	digits, value, _ := strings.Cut(field, " ")
	version, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || digits[0] < '1' { // the script would read a sign or a leading zero otherwise
		return outbox.Record{}, fmt.Errorf("redis: field %q of %q was not written by Outfuse: delete it, or choose another key", name, s.key)
	}
	return outbox.Record{Name: name, Value: []byte(value), Version: version}, nil
}
