package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/outfuse/outfuse/core/outbox"
)

const (
	// listenCheckEvery is how often the listening connection is checked. One to a demoted primary, or
	// to a host that has vanished, is merely silent.
	listenCheckEvery   = 5 * time.Second
	listenCheckTimeout = 5 * time.Second
	// longestRelisten is the longest wait before another connection is tried.
	longestRelisten = 3 * time.Second
)

var errPooled = errors.New("connected through a pooler")

// listen passes on the hints of other processes, until ctx ends.
func (s *signal) listen(ctx context.Context, hint func(topic string)) {
	for wait := time.Second; ; wait = min(2*wait, longestRelisten) {
		began := time.Now()
		err := s.listenOnce(ctx, hint)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errPooled):
			s.logger.InfoContext(ctx, "postgres: connected through a pooler, so messages from other processes are found by polling")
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
	for {
		if err := s.subscribe(ctx, conn); err != nil {
			return err
		}
		if err := s.receive(ctx, conn, hint); err != nil {
			return err
		}
	}
}

// subscribe checks the connection and makes it listen, which does nothing if it listens already.
func (s *signal) subscribe(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, listenCheckTimeout)
	defer cancel()
	session, err := sessionOf(ctx, conn)
	if err != nil {
		return err
	}
	// A pooler would lend the listening server process to others, who would get our notifications.
	if session.pooled {
		return errPooled
	}
	if _, err := conn.Exec(ctx, "LISTEN "+s.channel); err != nil {
		return err
	}
	if session, err = sessionOf(ctx, conn); err != nil { // the reply may have reported a change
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
