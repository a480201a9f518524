package sqlstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outfuse/outfuse/core/outbox"
)

// Hazard is a way in which a database is set up so that messages would be lost, reordered, hidden
// or exposed. Check fails while there is one.
type Hazard struct {
	// Reason says what is wrong and, unless there is a Mend, what to do about it.
	Reason string
	// Risks says what could go wrong, and so decides who may go on. It must not be zero.
	Risks outbox.Risk
	// Mend has the scripts by which Migrate removes the hazard. Each runs in a transaction of its
	// own, and must do no harm if another process has run them all meanwhile.
	Mend []string
}

// onlyHides reports whether all that is wrong is what this role can see. Migrate passes over such
// a hazard, since an application that only migrates and adds isn't affected.
func (h Hazard) onlyHides() bool { return h.Risks&^(outbox.RiskHidden|outbox.RiskHiddenRecords) == 0 }

// unsafeError names all the hazards. It returns nil if there are none.
func unsafeError(hazards []Hazard) error {
	if len(hazards) == 0 {
		return nil
	}
	var risks outbox.Risk
	for _, h := range hazards {
		risks |= h.Risks
	}
	return &outbox.UnsafeError{Risks: risks, Reason: reasons(hazards)}
}

func reasons(hazards []Hazard) string {
	texts := make([]string, len(hazards))
	for i, h := range hazards {
		if texts[i] = h.Reason; h.Mend != nil {
			texts[i] += ": run `outfuse migrate` (in Go, Migrate) as the tables' owner"
		}
	}
	return strings.Join(texts, "; also, ")
}

// Ask runs a query, and scans its first row, if it has one, into dest.
type Ask func(ctx context.Context, s Statement, dest ...any) (found bool, err error)

// Hazards runs a query whose one column is a [Hazard.Reason]. It returns the hazard of the first row, if there is one.
func (ask Ask) Hazards(ctx context.Context, s Statement, risks outbox.Risk) ([]Hazard, error) {
	hazard := Hazard{Risks: risks}
	if found, err := ask(ctx, s, &hazard.Reason); !found || err != nil {
		return nil, err
	}
	return []Hazard{hazard}, nil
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

func (s *Store[T]) findHazards(ctx context.Context) ([]Hazard, error) {
	if s.cfg.Dialect.Inspect == nil {
		return nil, nil
	}
	return s.cfg.Dialect.Inspect(ctx, s.ask)
}

// inspect returns the hazards as an [outbox.UnsafeError].
func (s *Store[T]) inspect(ctx context.Context) error {
	hazards, err := s.findHazards(ctx)
	return cmp.Or(unsafeError(hazards), err)
}

// mendHazards mends one hazard after another, until none is left or one can't be mended.
func (s *Store[T]) mendHazards(ctx context.Context) error {
	for tried := make(map[string]bool); ; {
		hazards, err := s.findHazards(ctx)
		next := slices.IndexFunc(hazards, func(h Hazard) bool { return !h.onlyHides() })
		if next < 0 || err != nil {
			return err
		}
		hazard := hazards[next]
		// Messages that this role can't see would be left out of order, with nothing to show it.
		blind := hazard.Risks&outbox.RiskOrder != 0 && slices.ContainsFunc(hazards, Hazard.onlyHides)
		if hazard.Mend == nil || blind || tried[hazard.Reason] {
			return fmt.Errorf("can't mend the database: %w", unsafeError(hazards))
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
