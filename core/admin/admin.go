// Package admin shows operators what an outbox is doing, and carries out their orders.
// It works through the store alone, so it needs no sweeper in its process and reaches all of them.
// [Admin.Handler] serves all of it over HTTP, with a web console.
package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sweeper"
)

// breakersTimeout keeps a separate store of breakers that hangs from holding up a status.
const breakersTimeout = 3 * time.Second

// Config configures an [Admin]. Its zero value suits sweepers whose own is zero.
type Config struct {
	// Sweeper and Consumers are those of this process, if any. [Admin.Health] answers for them.
	Sweeper   *sweeper.Sweeper
	Consumers []*consumer.Consumer
	// Breakers defaults to the Sweeper's, or else to those shared through the store. Pass a set on
	// another store if that is where the other processes keep theirs.
	Breakers *breaker.Set
	// CountLimit is where a status stops counting: the pending messages of all topics together, though
	// not before 20 of each, and the messages in each state on the shelf. It defaults to 100,000,
	// or to what an [outbox.CountLimiter] asks for.
	CountLimit int
	// Logger hears of every action. It defaults to [slog.Default].
	Logger *slog.Logger
}

// Admin is an operator's view of one store. It is safe for concurrent use.
type Admin struct {
	store outbox.Store
	cfg   Config

	// glancing is set while health reads the breakers, and glanced is what went wrong the last time.
	glancing atomic.Bool
	glanced  atomic.Pointer[string]
}

// New returns an admin, without touching the store.
func New(store outbox.Store, cfg Config) (*Admin, error) {
	if store == nil {
		return nil, errors.New("admin: a store is required")
	}
	if limiter, ok := store.(outbox.CountLimiter); ok {
		cfg.CountLimit = cmp.Or(cfg.CountLimit, limiter.CountLimit())
	}
	if cfg.CountLimit = cmp.Or(cfg.CountLimit, 100_000); cfg.CountLimit < 0 {
		return nil, fmt.Errorf("admin: CountLimit is %d, but must not be negative", cfg.CountLimit)
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if slices.Contains(cfg.Consumers, nil) {
		return nil, errors.New("admin: one of the Consumers is nil")
	}
	if cfg.Breakers == nil && cfg.Sweeper != nil {
		cfg.Breakers = cfg.Sweeper.Breakers()
	}
	var err error
	if cfg.Breakers == nil {
		// Transitions are logged by the sweepers, and orders by us.
		cfg.Breakers, err = breaker.New(breaker.Config{Store: store, Logger: slog.New(slog.DiscardHandler)})
	}
	return &Admin{store: store, cfg: cfg}, err
}

type operatorKey struct{}

// WithOperator names who is behind the actions that are given this context, for the log and the
// list of transitions.
func WithOperator(ctx context.Context, who string) context.Context {
	return context.WithValue(ctx, operatorKey{}, who)
}

func operatorOf(ctx context.Context) string {
	who, _ := ctx.Value(operatorKey{}).(string)
	return cmp.Or(who, "an operator")
}

func (a *Admin) logAction(ctx context.Context, action Action, attrs ...slog.Attr) {
	attrs = append([]slog.Attr{slog.String("action", string(action)), slog.String("by", operatorOf(ctx))}, attrs...)
	a.cfg.Logger.LogAttrs(ctx, slog.LevelInfo, "operator action", attrs...)
}

// Action is something that an operator does.
type Action string

// The actions. Only the first two change nothing.
const (
	// ActionRead sees the status, metrics, traffic and transitions, and lists messages, with their
	// keys, ids and errors.
	ActionRead Action = "read"
	// ActionShow sees a message's body and headers.
	ActionShow   Action = "show"
	ActionTrip   Action = "trip"
	ActionHold   Action = "hold"
	ActionReset  Action = "reset"
	ActionSkip   Action = "skip"
	ActionPurge  Action = "purge"
	ActionReplay Action = "replay"
	ActionDrop   Action = "drop"
)

// ErrChanged is the answer to an action on messages that are no longer as the operator saw them.
var ErrChanged = errors.New("that has changed since it was seen, so nothing was done")

// misuseError is the caller's fault, and not the store's.
type misuseError struct{ error }

func misuse(format string, args ...any) error { return misuseError{fmt.Errorf(format, args...)} }

// checkNames refuses names that no message could have, before a store chokes on them.
func checkNames(ref outbox.Ref) error {
	err := outbox.Message{Topic: ref.Topic, Key: ref.Key, ID: ref.ID}.Validate()
	if invalid, ok := errors.AsType[*outbox.InvalidError](err); ok {
		return misuse("the %s %s", invalid.Field, invalid.Problem)
	}
	return err
}
