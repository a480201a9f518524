package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/outfuse/outfuse/core/outbox"
)

// expireBatch keeps a list of the inbox's keys well within the size of a command.
const expireBatch = 1000

// inboxKey is an entry's _id.
type inboxKey struct {
	Subscription string `bson:"subscription"`
	ID           string `bson:"id"`
}

// errTaken means that another transaction has written the entry or deleted the pending message,
// whether or not it has committed.
var errTaken = errors.New("another transaction has this message")

// Once implements [outbox.Inbox]. effect's context carries the session, and only what is done with
// that context is in the transaction. That has the client's read concern, and commits to a majority.
// A duplicate waits for the transaction that holds its entry. After a write conflict, effect runs again.
func (s *Store) Once(ctx context.Context, e outbox.InboxEntry, effect func(ctx context.Context, session *mongo.Session) error) (committed bool, err error) {
	if err := e.Validate(); err != nil {
		return false, err
	}
	if err := s.checkSetUp(ctx); err != nil {
		return false, fmt.Errorf("record in the inbox: %w", err)
	}
	key := inboxKey{e.Subscription, e.ID}
	// MongoDB fails a transaction where others would make it wait.
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, 250*time.Millisecond) {
		err := s.transact(ctx, nil, func(lenient context.Context) error {
			if err := s.record(lenient, key, e.Expires); err != nil {
				return err
			}
			if err := runEffect(ctx, mongo.SessionFromContext(lenient), effect); err != nil || e.Pending == nil {
				return err
			}
			// This comes last, so that an operator who skips the message doesn't wait for the handler.
			return s.takePending(lenient, e.Pending)
		})
		if !errors.Is(err, errTaken) {
			return err == nil, err
		}
		// Even a duplicate key is no proof, since a failover can take back what no majority has.
		if done, err := s.isDone(ctx, key, e.Pending); err != nil || done {
			return false, err
		}
		select {
		case <-ctx.Done():
			return false, fmt.Errorf("%w: %w", errTaken, ctx.Err())
		case <-time.After(wait):
		}
	}
}

// record needs a transaction in ctx.
func (s *Store) record(ctx context.Context, key inboxKey, expires time.Time) error {
	_, err := s.inbox.InsertOne(ctx, bson.M{"_id": key, "expires": expires})
	switch {
	case err == nil:
		return nil
	case mongo.IsDuplicateKeyError(err) || hasCode(err, codeWriteConflict):
		return errTaken
	default:
		return fmt.Errorf("record in the inbox: %w", err)
	}
}

// takePending deletes a message from the queue. It needs a transaction in ctx, which its error rolls back.
func (s *Store) takePending(ctx context.Context, p *outbox.Pending) error {
	opts := options.FindOneAndDelete().SetHint(byPosition).SetProjection(handleFields())
	taken, err := s.messages.FindOneAndDelete(ctx, inTopic(p.Topic, oneOf([]int64{p.Handle.Position})), opts).Raw()
	switch {
	case errors.Is(err, mongo.ErrNoDocuments) || hasCode(err, codeWriteConflict):
		return errTaken
	case err != nil:
		return fmt.Errorf("take the message off the queue: %w", err)
	case handleOf(taken).ID != p.Handle.ID:
		return errTaken
	}
	return nil
}

// isDone reports whether a majority has the entry, or has seen the pending message leave the queue.
func (s *Store) isDone(ctx context.Context, key inboxKey, p *outbox.Pending) (bool, error) {
	entries, err := s.findEntries(ctx, byID, bson.M{"_id": key}, 1)
	if err != nil || len(entries) > 0 || p == nil {
		return len(entries) > 0, err
	}
	queued, err := s.locate(ctx, p.Topic, []outbox.Handle{p.Handle})
	return len(queued) == 0, err
}

// runEffect returns nil only if the transaction should commit.
func runEffect(ctx context.Context, session *mongo.Session, effect func(context.Context, *mongo.Session) error) error {
	if err := effect(mongo.NewSessionContext(ctx, session), session); err != nil {
		return err
	}
	if !session.TransactionRunning() {
		return errors.New("the handler has ended the inbox's transaction: leave that to the inbox")
	}
	return ctx.Err()
}

// ExpireInbox implements [outbox.Inbox].
func (s *Store) ExpireInbox(ctx context.Context, r outbox.ExpireRequest) (forgotten int, err error) {
	expired := bson.M{"$lte": r.By}
	keys, err := s.findEntries(ctx, byExpiry, bson.M{"expires": expired}, r.Limit)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(keys, expireBatch) {
		if err := retry(ctx, func(ctx context.Context) error {
			// Since it was found, an entry may have been forgotten and recorded anew.
			n, err := deleted(s.inbox.DeleteMany(ctx, bson.M{"_id": bson.M{"$in": batch}, "expires": expired}, options.DeleteMany().SetHint(byID)))
			forgotten += int(n)
			return err
		}); err != nil {
			return forgotten, err
		}
	}
	return forgotten, nil
}

func (s *Store) findEntries(ctx context.Context, index string, filter bson.M, limit int) ([]inboxKey, error) {
	return collect(ctx, find(s.inbox, index, filter, options.Find().SetLimit(int64(limit))), func(d bson.Raw) inboxKey {
		return inboxKey{textOf(d.Lookup("_id", "subscription")), textOf(d.Lookup("_id", "id"))}
	})
}
