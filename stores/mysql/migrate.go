package mysql

import (
	"context"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/sqlstore"
)

// restoreLockWait undoes a migration's setting, since the connection goes back to the application's pool.
const restoreLockWait = `SET SESSION lock_wait_timeout = CAST(COALESCE(@outfuse_lock_wait, @@SESSION.lock_wait_timeout) AS UNSIGNED), @outfuse_lock_wait = NULL`

// selectBuilding finds another process that is building the indexes, and not just waiting for its lock.
const selectBuilding = `SELECT 1 FROM information_schema.processlist WHERE info LIKE 'ALTER TABLE % ADD INDEX by_%' AND state NOT LIKE 'Waiting%'`

const (
	// lockPatience is how long Migrate goes on trying for the table's lock.
	lockPatience = 30 * time.Second
	// lockPause lets the writers catch up after a try that has held them up.
	lockPause = 1500 * time.Millisecond
)

// Migrate creates or upgrades the schema. Any number of processes may call it at once.
func (s *Store) Migrate(ctx context.Context) error {
	for giveUp := time.Now().Add(lockPatience); ; {
		err := s.shared.Migrate(ctx)
		switch number(err) {
		case duplicateColumn, duplicateIndex: // another process has just added it
		case lockWaitTimeout:
			if s.anotherIsBuilding(ctx) {
				giveUp = time.Now().Add(lockPatience)
			}
		default:
			return err
		}
		if time.Now().After(giveUp) {
			return fmt.Errorf("gave up waiting for transactions that have used the outbox: end them, "+
				"or pause the writers whose transactions last over 2 s, and migrate again: %w", err)
		}
		select {
		case <-time.After(lockPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// anotherIsBuilding reports false if it can't tell, which only makes Migrate give up sooner.
func (s *Store) anotherIsBuilding(ctx context.Context) (building bool) {
	_ = s.db.Query(ctx, sqlstore.NewStatement(selectBuilding), []any{&building}, func() bool { return false })
	return building
}
