package dynamodb_test

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/core/outbox"
)

func hex32(n int) string { return fmt.Sprintf("%032x", n) }

func parked(shelfID string, chain, fingerprint int) outbox.Shelved {
	return outbox.Shelved{
		Slot: outbox.Slot{ShelfID: shelfID}, Message: message("k", shelfID), Fingerprint: hex32(fingerprint),
		Label: outbox.Label{Subscription: "billing", State: outbox.Waiting, ShelvedAt: time.Now(), Chain: hex32(chain)},
	}
}

func wantShelved(t *testing.T, store outbox.Store, q outbox.ShelfQuery, want ...string) {
	t.Helper()
	q.Subscription, q.Limit = new("billing"), max(len(q.FirstOf), 1)
	list, err := store.ListShelved(t.Context(), q)
	suite.Check(t, err)
	var got []string
	for _, m := range list {
		got = append(got, m.ShelfID)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The first release deletes a message without its link and guard, and rewrites it without its chain and fingerprint.
func TestWhatTheFirstReleaseLeavesBehindBlocksNothing(t *testing.T) {
	for name, change := range map[string]func(*table, item){
		"discard": func(tb *table, it item) {
			tb.commit(types.TransactWriteItem{Delete: &types.Delete{TableName: &tb.name, Key: item{"pk": it["pk"], "sk": it["sk"]}}})
		},
		"relabel": func(tb *table, it item) {
			delete(it, "chain")
			delete(it, "fingerprint")
			tb.put(it)
		},
	} {
		t.Run(name, func(t *testing.T) {
			tb := newTable(t)
			store := tb.backend(1).Store
			for i, m := range []outbox.Shelved{parked("a", 1, 1), parked("b", 1, 2), parked("c", 1, 3), parked("d", 2, 4)} {
				suite.Check(t, store.PutShelved(t.Context(), m))
				if i != 1 {
					change(tb, tb.partition("shelf#" + m.ShelfID)[0])
				}
			}
			wantShelved(t, store, outbox.ShelfQuery{FirstOf: []string{hex32(1), hex32(2)}}, "b")
			wantShelved(t, store, outbox.ShelfQuery{Chain: hex32(1), Backward: true}, "b")
			if links := tb.partition("chains#billing"); len(links) != 1 {
				t.Errorf("%d links are left, want 1", len(links))
			}

			suite.Check(t, store.PutShelved(t.Context(), parked("e", 2, 4)))
			if err := store.PutShelved(t.Context(), parked("f", 2, 4)); !errors.Is(err, outbox.ErrConflict) {
				t.Errorf("a second copy got %v", err)
			}
			wantShelved(t, store, outbox.ShelfQuery{FirstOf: []string{hex32(2)}}, "e")
		})
	}
}

// Reads can see one item of a transaction before another.
func TestALinkThatShowsBeforeItsMessageIsKept(t *testing.T) {
	tb := newTable(t)
	suite.Check(t, tb.backend(1).Store.PutShelved(t.Context(), parked("a", 1, 1)))
	var hidden atomic.Bool
	store := tb.open(1, func(in any, next func(any) (any, error)) (any, error) {
		if _, ok := in.(*sdk.BatchGetItemInput); ok && !hidden.Swap(true) {
			return new(sdk.BatchGetItemOutput), nil
		}
		return next(in)
	})
	wantShelved(t, store, outbox.ShelfQuery{Chain: hex32(1)}, "a")
}

func TestTheFirstsOfChainsTakeFewRequests(t *testing.T) {
	tb := newTable(t)
	plain := tb.backend(1).Store
	var requests, examined atomic.Int64
	store := tb.open(1, counting(&examined), func(in any, next func(any) (any, error)) (any, error) {
		requests.Add(1)
		return next(in)
	})
	suite.Check(t, store.Check(t.Context()))
	var q outbox.ShelfQuery
	for i := range outbox.MaxChains {
		q.FirstOf = append(q.FirstOf, hex32(2*i))
	}
	wantCost := func(wantRequests, mostExamined int64, want ...string) {
		t.Helper()
		requests.Store(0)
		examined.Store(0)
		if wantShelved(t, store, q, want...); requests.Load() != wantRequests || examined.Load() > mostExamined {
			t.Errorf("%d requests examined %d items, want %d and at most %d", requests.Load(), examined.Load(), wantRequests, mostExamined)
		}
	}
	wantCost(1, 0)
	suite.Check(t, plain.PutShelved(t.Context(), parked("a", 7, 1)))
	wantCost(1, 1)

	// Another key's chain is long. Only its links matter here.
	for batch := range 10 {
		var puts []types.TransactWriteItem
		for i := range 100 {
			link := item{"pk": text("chains#billing"), "sk": text(fmt.Sprint(hex32(7), "#b", batch, "-", i)), "chain": text(hex32(7))}
			puts = append(puts, types.TransactWriteItem{Put: &types.Put{TableName: &tb.name, Item: link}})
		}
		tb.commit(puts...)
	}
	suite.Check(t, plain.PutShelved(t.Context(), parked("c", 8, 2)))
	wantCost(3, 300, "c") // two queries, and the message
}
