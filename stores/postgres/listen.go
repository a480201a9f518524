package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/sqlstore"
)

const (
	// listenCheckEvery is how often the listening connection is checked. One to a demoted primary, or
	// to a host that has vanished, is merely silent.
	listenCheckEvery   = 5 * time.Second
	listenCheckTimeout = 5 * time.Second
	// longestRelisten is the longest wait before another connection is tried.
	longestRelisten = 3 * time.Second
	// poolerChecks is how often a pooler is asked, since a busy one can hand out the same process again by chance.
	poolerChecks = 10
)

var errPooled = errors.New("connected through a pooler in transaction mode")

// listen passes on the hints of other processes, until ctx ends.
func (s *signal) listen(ctx context.Context, hint func(topic string)) {
	for wait := time.Second; ; wait = min(2*wait, longestRelisten) {
		began := time.Now()
		err := s.listenOnce(ctx, hint)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errPooled):
			s.logger.InfoContext(ctx, "postgres: connected through a pooler in transaction mode, so messages from other processes are found by polling")
			return
		case time.Since(began) > time.Minute:
			wait = time.Second
		}
		if wait == time.Second {
			s.logger.WarnContext(ctx, "postgres: can't listen for new messages; polling meanwhile", "error", err)
		}
		if errors.Is(err, errWrappedDriver) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (s *signal) listenOnce(ctx context.Context, hint func(topic string)) error {
	conn, err := s.pool.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// A pooler in transaction mode would lend the listening server process to others, who would get our notifications.
	if own, err := s.hasOwnProcess(ctx, conn); err != nil {
		return err
	} else if !own {
		return errPooled
	}
	for {
		if err := s.subscribe(ctx, conn); err != nil {
			return err
		}
		if err := s.receive(ctx, conn, hint); err != nil {
			return err
		}
	}
}

// hasOwnProcess reports whether a connection keeps one server process to itself: a direct one does,
// and so does one through a pooler in session mode. In transaction mode, a few queries show either
// that its process changes, or that the pool's other connections get the same one.
func (s *signal) hasOwnProcess(ctx context.Context, conn *pgx.Conn) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, listenCheckTimeout)
	defer cancel()
	session, err := sessionOf(ctx, conn)
	if err != nil || !session.pooled {
		return err == nil, err
	}
	processOf := func(conn sqlstore.Conn) (id int64) {
		if err == nil {
			err = conn.Query(ctx, sqlstore.NewStatement("SELECT pg_backend_pid()"), []any{&id}, func() bool { return true })
		}
		return id
	}
	listener := adaptedConn{pgxConn{conn}, session.adapt}
	for range poolerChecks {
		if id := processOf(listener); id != processOf(listener) || id == processOf(s.db) || id != processOf(listener) {
			return false, err
		}
	}
	return err == nil, err
}

// subscribe checks the connection and makes it listen, which does nothing if it listens already.
func (s *signal) subscribe(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, listenCheckTimeout)
	defer cancel()
	if _, err := conn.Exec(ctx, "LISTEN "+s.channel); err != nil {
		return err
	}
	session, err := sessionOf(ctx, conn) // after the reply, which may have reported a change
	if err != nil {
		return err
	}
	return session.checkWritable(ctx, pgxConn{conn})
}

// receive passes hints on until the next check is due.
func (s *signal) receive(ctx context.Context, conn *pgx.Conn, hint func(topic string)) error {
	untilCheck, cancel := context.WithTimeout(ctx, listenCheckEvery)
	defer cancel()
	for {
		notification, err := conn.WaitForNotification(untilCheck)
		switch {
		case err != nil && untilCheck.Err() != nil:
			return ctx.Err()
		case err != nil:
			return err
		case notification == nil:
			continue // the application handles notifications itself
		}
		// Anyone can send one.
		if sender, topic, _ := strings.Cut(notification.Payload, " "); sender != s.sender && (outbox.Message{Topic: topic}).Validate() == nil {
			hint(topic)
		}
	}
}
