package dynamodb_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/stores/dynamodb"
)

type transaction = *sdk.TransactWriteItemsInput

func (tb *table) ledgerLine(line string) types.TransactWriteItem {
	return types.TransactWriteItem{Put: &types.Put{
		TableName: &tb.name, Item: item{"pk": text("ledger"), "sk": text(line)}, ConditionExpression: new("attribute_not_exists(pk)"),
	}}
}

func (tb *table) writing(line string) func(context.Context, transaction) error {
	return func(_ context.Context, tx transaction) error {
		tx.TransactItems = append(tx.TransactItems, tb.ledgerLine(line))
		return nil
	}
}

func (tb *table) partition(name string) []item {
	out, err := tb.plain.Query(tb.t.Context(), &sdk.QueryInput{
		TableName: &tb.name, ConsistentRead: new(true), Limit: new(int32(1000)),
		KeyConditionExpression: new("pk = :pk"), ExpressionAttributeValues: item{":pk": text(name)},
	})
	suite.Check(tb.t, err)
	return out.Items
}

func TestInbox(t *testing.T) {
	suite.Inbox(t, func(t *testing.T) string {
		tb := newTable(t)
		tb.backend(1)
		return tb.endpoint + " " + tb.name
	}, func(t *testing.T, address string) suite.App[transaction] {
		tb := &table{t: t}
		tb.endpoint, tb.name, _ = strings.Cut(address, " ")
		tb.plain = tb.client()
		store := tb.open(1)
		return suite.App[transaction]{
			Store: store, Inbox: store,
			Add: func(ctx context.Context, tx transaction, m outbox.Message) error {
				_, err := store.Add(ctx, tx, m)
				return err
			},
			Write: func(ctx context.Context, tx transaction, line string) error { return tb.writing(line)(ctx, tx) },
			Ledger: func() (lines []string) {
				for _, it := range tb.partition("ledger") {
					lines = append(lines, textOf(it["sk"]))
				}
				return lines
			},
		}
	})
}

func TestAHandlerThatReplacesItsTransactionsItems(t *testing.T) {
	tb := newTable(t)
	tb.backend(1)
	store := tb.open(1)
	replace := func(n int) func(context.Context, transaction) error {
		return func(_ context.Context, tx transaction) error {
			tx.TransactItems = nil
			for i := range n {
				tx.TransactItems = append(tx.TransactItems, tb.ledgerLine(fmt.Sprint(i)))
			}
			return nil
		}
	}
	if _, err := store.Once(t.Context(), suite.Entry("1"), replace(dynamodb.MaxTxItems)); !errors.Is(err, dynamodb.ErrTxTooLarge) {
		t.Errorf("got error %v, want ErrTxTooLarge", err)
	}
	suite.WantOnce(t, store, "1", replace(dynamodb.MaxTxItems-1))
	if again, err := store.Once(t.Context(), suite.Entry("1"), suite.Nothing); again || err != nil {
		t.Errorf("a duplicate got %t and error %v", again, err)
	}
}

// A duplicate commits while the handler runs, so that the handler's own condition fails too.
func TestALateDuplicateMeetsAConflictAndIsNoError(t *testing.T) {
	tb := newTable(t)
	tb.backend(1)
	commits := 0
	late := tb.open(1, func(in any, next func(any) (any, error)) (any, error) {
		if _, ok := in.(transaction); ok {
			if commits++; commits == 1 {
				return nil, cancelled(1, "TransactionConflict")
			}
		}
		return next(in)
	})
	write := tb.writing("line")
	committed, err := late.Once(t.Context(), suite.Entry("1"), func(ctx context.Context, tx transaction) error {
		suite.WantOnce(t, tb.open(1), "1", write)
		return write(ctx, tx)
	})
	if committed || err != nil || commits != 2 {
		t.Errorf("got %t and error %v after %d tries", committed, err, commits)
	}
}

func TestEntriesExpireByTheTablesTimeToLive(t *testing.T) {
	tb := newTable(t)
	tb.backend(1)
	out, err := tb.plain.DescribeTimeToLive(t.Context(), &sdk.DescribeTimeToLiveInput{TableName: &tb.name})
	suite.Check(t, err)
	_, err = tb.open(1).Once(t.Context(), outbox.InboxEntry{Subscription: "billing", ID: "1", Expires: time.Unix(4_000_000_000, 1e6)}, suite.Nothing)
	suite.Check(t, err)
	ttl := out.TimeToLiveDescription
	got := tb.partition("inbox#1")[0][aws.ToString(ttl.AttributeName)]
	if ttl.TimeToLiveStatus != types.TimeToLiveStatusEnabled || !reflect.DeepEqual(got, number("4000000001")) {
		t.Errorf("time to live is %q, and the entry's is %+v", ttl.TimeToLiveStatus, got)
	}
}

func TestATableWithAnotherTimeToLiveIsRefused(t *testing.T) {
	tb := newTable(t)
	tb.create(func(*sdk.CreateTableInput) {})
	var in sdk.UpdateTimeToLiveInput
	suite.Check(t, json.Unmarshal(tb.script()["update-time-to-live"], &in))
	in.TimeToLiveSpecification.AttributeName = new("due")
	_, err := tb.plain.UpdateTimeToLive(t.Context(), &in)
	suite.Check(t, err)
	suite.WantUnusable(t, tb.open(1).Migrate(t.Context()), `"due", but must be in "expires"`)
}
