package sqlstore

import (
	"context"
	"fmt"

	"github.com/outfuse/outfuse/core/outbox"
)

// Hazard is a way in which a database is set up so that messages would be lost, reordered, hidden
// or exposed. Check fails while there is one.
type Hazard struct {
	// Reason says what is wrong and, unless there is a Mend, what to do about it.
	Reason string
	// Mend has the scripts by which Migrate removes the hazard. Each runs in a transaction of its
	// own, and must do no harm if another process has run them all meanwhile.
	Mend []string
	// OnlyThisRole is set if other roles may be free of the hazard. Migrate then passes over it,
	// since an application that only migrates and adds isn't affected.
	OnlyThisRole bool
}

func (h *Hazard) err() error {
	if h.Mend != nil {
		return fmt.Errorf("%w: %s: run `outfuse migrate` (in Go, Migrate) as the tables' owner", outbox.ErrSchema, h.Reason)
	}
	return fmt.Errorf("%w: %s", outbox.ErrSchema, h.Reason)
}

// Ask runs a query, and scans its first row, if it has one, into dest.
type Ask func(ctx context.Context, s Statement, dest ...any) (found bool, err error)

// Hazard runs a query whose one column is a [Hazard.Reason]. It returns nil if there is no row.
func (ask Ask) Hazard(ctx context.Context, s Statement, mend ...string) (*Hazard, error) {
	hazard := Hazard{Mend: mend}
	if found, err := ask(ctx, s, &hazard.Reason); !found || err != nil {
		return nil, err
	}
	return &hazard, nil
}

func (s *Store[T]) ask(ctx context.Context, st Statement, dest ...any) (found bool, err error) {
	err = s.retry(ctx, func() error {
		found = false
		return s.cfg.DB.Query(ctx, s.render(st), dest, func() bool {
			found = true
			return false
		})
	})
	return found, err
}

func (s *Store[T]) findHazard(ctx context.Context) (*Hazard, error) {
	if s.cfg.Dialect.Inspect == nil {
		return nil, nil
	}
	return s.cfg.Dialect.Inspect(ctx, s.ask)
}

// inspect returns the first hazard as an error that wraps [outbox.ErrSchema].
func (s *Store[T]) inspect(ctx context.Context) error {
	hazard, err := s.findHazard(ctx)
	if hazard == nil {
		return err
	}
	return hazard.err()
}

// mendHazards mends one hazard after another, until none is left or a mend has had no effect.
func (s *Store[T]) mendHazards(ctx context.Context) error {
	for tried := make(map[string]bool); ; {
		hazard, err := s.findHazard(ctx)
		if hazard == nil || hazard.OnlyThisRole {
			return err
		}
		if hazard.Mend == nil || tried[hazard.Reason] {
			return hazard.err()
		}
		tried[hazard.Reason] = true
		for _, mend := range hazard.Mend {
			if err := s.runMend(ctx, mend); err != nil {
				return fmt.Errorf("%s, and mending that failed: %w", hazard.Reason, err)
			}
		}
	}
}

func (s *Store[T]) runMend(ctx context.Context, mend string) error {
	return s.write(ctx, func() error {
		return s.cfg.DB.InTx(ctx, func(tx Conn) error {
			return script(ctx, tx, s.names.Replace(s.cfg.Dialect.LockMigrations+";\n"+mend))
		})
	})
}
