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

// Once implements [outbox.Inbox]. effect appends its actions to tx.TransactItems, which has one for
// the entry already, and Once sends them. Other fields of tx are ignored.
//
// effect doesn't run if the entry is recorded. But nothing is locked, so duplicates that arrive at
// once can each run it, and then only one's actions are committed.
func (s *Store) Once(ctx context.Context, e outbox.InboxEntry, effect func(ctx context.Context, tx *sdk.TransactWriteItemsInput) error) (committed bool, err error) {
	if err := e.Validate(); err != nil {
		return false, err
	}
	if _, err := s.shards(ctx); err != nil { // which checks the schema, once
		return false, err
	}
	k := inboxKey(e.Subscription, e.ID)
	if found, err := s.get(ctx, k); err != nil || found != nil {
		return false, err
	}

	entry := k.item()
	entry[attrExpires] = number(e.Expires.Add(time.Second - 1).Unix()) // rounded up
	record := s.put(entry, ifAbsent())
	tx := &sdk.TransactWriteItemsInput{TransactItems: []types.TransactWriteItem{record}}
	if err := effect(ctx, tx); err != nil {
		return false, err
	}

	// The entry goes first, whatever effect has done to the list, so that its reason is the first.
	theirs := slices.DeleteFunc(slices.Clone(tx.TransactItems), func(a types.TransactWriteItem) bool { return a == record })
	if len(theirs) >= MaxTxItems {
		return false, fmt.Errorf("%w: the handler's %d items and one for the inbox are over the limit of %d", ErrTxTooLarge, len(theirs), MaxTxItems)
	}
	err = s.transact(ctx, slices.Insert(theirs, 0, record))
	if reasons := reasonsOf(err); len(reasons) > 0 && reasons[0] == reasonConditionFailed {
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
