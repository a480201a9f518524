package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/breakers"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
	"github.com/outfuse/outfuse/core/admin"
	"github.com/outfuse/outfuse/core/breaker"
	"github.com/outfuse/outfuse/core/outbox"
)

// app is what the commands share.
type app struct {
	Process
	store               stores.Options
	breakersURL         string
	logLevel, logFormat string
	routes              []settings.Route

	// started is set once the command line and settings have passed. Any error before is misuse.
	started bool
	log     *slog.Logger
}

// action makes the body of a command, which runs once the settings are in.
func (a *app) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		applied, err := settings.Apply(cmd, a.Getenv)
		if err != nil {
			return err
		}
		if a.log, err = a.newLogger(); err != nil {
			return err
		}
		for _, s := range applied.Scoped {
			a.log.Warn("using a flag that is not on the command line", "flag", s.Flag, "from", s.From)
		}
		a.started, a.routes = true, applied.Routes
		return run(admin.WithOperator(cmd.Context(), cmp.Or(a.Getenv("USER"), a.Getenv("USERNAME"), "the command")), args)
	}
}

func (a *app) newLogger() (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(a.logLevel)); err != nil {
		return nil, fmt.Errorf("--log-level: %w", err)
	}
	w, opts := a.Stderr, &slog.HandlerOptions{Level: level}
	if _, ok := display.TerminalOf(w, a.Getenv); ok {
		w = display.Overwriter{To: w}
	}
	if a.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(display.JSONWriter{To: w}, opts)), nil
	}
	return slog.New(slog.NewTextHandler(w, opts)), nil
}

// debugLog is for what would only repeat a command's own output.
func (a *app) debugLog(ctx context.Context) *slog.Logger {
	if a.log.Enabled(ctx, slog.LevelDebug) {
		return a.log
	}
	return slog.New(slog.DiscardHandler)
}

// withStore runs f on the store, which has not been touched yet.
func (a *app) withStore(ctx context.Context, f func(stores.Store) error) error {
	a.store.Logger = a.log
	store, err := stores.Open(ctx, a.store)
	if err != nil {
		return usageError{err}
	}
	defer store.Close()
	return f(store)
}

// withBreakers is withStore for commands that also need the place where breakers keep their state.
func (a *app) withBreakers(ctx context.Context, f func(stores.Store, breaker.Store) error) error {
	return a.withStore(ctx, func(store stores.Store) error {
		if a.breakersURL == "" {
			return f(store, store)
		}
		shared, err := breakers.Open(a.breakersURL)
		if err != nil {
			return usageError{err}
		}
		defer shared.Close()
		return f(store, shared)
	})
}

// withAdmin runs f on a store that exists, has a usable schema and is safe.
func (a *app) withAdmin(ctx context.Context, f func(*admin.Admin) error) error {
	return a.withAdminDespite(ctx, 0, f)
}

// withAdminDespite is withAdmin for a command that some risks of an unsafe database don't concern.
func (a *app) withAdminDespite(ctx context.Context, accepted outbox.Risk, f func(*admin.Admin) error) error {
	return a.withBreakers(ctx, func(store stores.Store, shared breaker.Store) error {
		if err := a.checkDespite(ctx, store, accepted); err != nil {
			return err
		}
		set, err := viewOf(shared)
		if err != nil {
			return err
		}
		operator, err := admin.New(store, admin.Config{Breakers: set, Logger: a.debugLog(ctx)})
		if err != nil {
			return err
		}
		return f(operator)
	})
}

// viewOf is the breakers as an operator sees them. Their transitions are for others to log.
func viewOf(shared breaker.Store) (*breaker.Set, error) {
	return breaker.New(breaker.Config{Store: shared, Logger: slog.New(slog.DiscardHandler)})
}

// serve runs what goes on until a signal stops it, or its store turns out to be of no use.
// It starts in spite of the accepted risks of an unsafe database.
func (a *app) serve(ctx context.Context, what string, store stores.Store, accepted outbox.Risk, run func(context.Context) error) error {
	// A schema that is of no use deserves its one line of error, with no word of starting before it.
	if err := store.Check(ctx); errors.Is(err, outbox.ErrSchema) && !outbox.RisksOnly(err, accepted) {
		return storeError(ctx, store, err)
	}
	a.log.Info(what+" started", "store", store.String())
	defer context.AfterFunc(ctx, func() { a.log.Info(what + " stopping; a second signal stops it at once") })()
	if err := run(ctx); err != nil {
		return storeError(ctx, store, err)
	}
	return nil
}

func storeError(ctx context.Context, store stores.Store, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%s: %w", store, err)
}

// partly says how far an action had got when it failed or was interrupted.
func partly(ctx context.Context, verb string, done, total int, err error) error {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return fmt.Errorf("%s %d of %s, then: %w", verb, done, display.Count(total, "message"), err)
}

// say prints a line of a result.
func (a *app) say(format string, args ...any) error {
	_, err := fmt.Fprintf(a.Stdout, format+"\n", args...)
	return err
}

// progress shows nothing unless standard error is a terminal.
func (a *app) progress(label string, total int) *display.Progress {
	if _, ok := display.TerminalOf(a.Stderr, a.Getenv); !ok || total == 0 {
		return nil
	}
	return display.NewProgress(a.Stderr, label, total)
}
