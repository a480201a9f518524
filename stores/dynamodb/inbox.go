package dynamodb

import (
	"context"
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/core/outbox"
)

// Once implements [outbox.Inbox]. effect appends its actions to tx.TransactItems, which already has one for
// the entry and another for e.Pending, if that is set. Once sends them. Other fields of tx are ignored.
//
// effect doesn't run if the entry is recorded. But nothing is locked, so duplicates that arrive at
// once can each run it, and then only one's actions are committed.
func (s *Store) Once(ctx context.Context, e outbox.InboxEntry, effect func(ctx context.Context, tx *sdk.TransactWriteItemsInput) error) (committed bool, err error) {
	if err := e.Validate(); err != nil {
		return false, err
	}
	n, err := s.shards(ctx)
	if err != nil {
		return false, err
	}
	k := inboxKey(e.Subscription, e.ID)
	if found, err := s.get(ctx, k); err != nil || found != nil {
		return false, err
	}

	entry := k.item()
	entry[attrExpires] = number(e.Expires.Add(time.Second - 1).Unix()) // rounded up
	ours := []types.TransactWriteItem{s.put(entry, ifAbsent())}
	if p := e.Pending; p != nil {
		ours = append(ours, s.remove(n.queueKey(p.Topic, p.Handle), ifPresent()))
	}
	tx := &sdk.TransactWriteItemsInput{TransactItems: slices.Clone(ours)}
	if err := effect(ctx, tx); err != nil {
		return false, err
	}

	// Ours go first, whatever effect has done to the list, so that their reasons are the first.
	theirs := slices.DeleteFunc(slices.Clone(tx.TransactItems), func(a types.TransactWriteItem) bool { return slices.Contains(ours, a) })
	if len(theirs)+len(ours) > MaxTxItems {
		return false, fmt.Errorf("%w: the handler's %d items and %d for the inbox are over the limit of %d", ErrTxTooLarge, len(theirs), len(ours), MaxTxItems)
	}
	err = s.transact(ctx, slices.Concat(ours, theirs))
	if reasons := reasonsOf(err); slices.Contains(reasons[:min(len(ours), len(reasons))], reasonConditionFailed) {
		return false, nil
	}
	if err != nil { // not explained, since a missing table would be the handler's
		return false, fmt.Errorf("dynamodb: commit the inbox's transaction: %w", err)
	}
	return true, nil
}

// ExpireInbox implements [outbox.Inbox]. It does nothing: the table's time to live, which
// [Store.Migrate] turns on, deletes each entry within a few days of its expiry.
func (s *Store) ExpireInbox(ctx context.Context, _ outbox.ExpireRequest) (int, error) {
	return 0, ctx.Err()
}
