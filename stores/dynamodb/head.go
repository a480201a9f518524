package dynamodb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

// Head implements [outbox.Queue]. With PerKey it may, like [Store.Keys], find nothing for a while of
// a key whose only message committed after later ones. It never returns that key's next without it.
func (s *Store) Head(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	if q.PerKey > 0 {
		return s.headByKey(ctx, q)
	}
	n, err := s.shards(ctx)
	if err != nil {
		return outbox.Page{}, err
	}
	return s.readInOrder(ctx, n, q, func(ctx context.Context, visit func(item) bool) error { return s.walk(ctx, n.headSpan(q), visit) })
}

// scanner passes items of the queue to visit in order of sort key, until that returns false.
type scanner func(ctx context.Context, visit func(item) (more bool)) error

// readInOrder makes a page of what scan reads.
//
// A query is no snapshot, so it can miss a key's message and find the next. Reading twice covers
// that if they are of different transactions. But one transaction's items appear one by one, and
// may take longer over it than both reads. So each names the one before, which we then look for.
func (s *Store) readInOrder(ctx context.Context, n shards, q outbox.HeadQuery, scan scanner) (page outbox.Page, err error) {
	var readErr error // has had its retries
	err = s.retry(ctx, func() error {
		r := headReader{store: s, shards: n, scan: scan, follows: make(map[key]key), timed: make(map[key]bool)}
		if page, readErr = storekit.ReadTwice(ctx, q, r.read); readErr != nil {
			return nil //nolint:nilerr // returned below
		}
		pending, err := s.getSettled(ctx, r.missingFrom(page), attrPosition, attrDeliverAt, attrFollows)
		if err == nil && len(pending) > 0 {
			return errHalfVisible
		}
		return err
	})
	if err = cmp.Or(readErr, err); err != nil {
		return outbox.Page{}, err
	}
	return page, nil
}

type headReader struct {
	store  *Store
	shards shards
	scan   scanner
	// follows has, for a message that was read, the one that it names as being before it.
	follows map[key]key
	// timed has the messages of the wanted keys that PerKey left out for their delivery time.
	timed map[key]bool
}

func (r headReader) read(ctx context.Context, q outbox.HeadQuery) (outbox.Page, error) {
	var stray error
	pager, wanted := storekit.NewPager(q), make(map[string]bool)
	for _, name := range q.Only.Keys {
		wanted[name] = true
	}
	err := r.scan(ctx, func(it item) bool {
		e, k := it.entry(), it.key()
		if e.Topic != q.Topic || k != r.shards.queueKey(e.Topic, e.Handle()) {
			// No Ack could delete it, so it would be sent for ever.
			stray = fmt.Errorf("the item with pk %q and sk %q is not as Add wrote it: delete it, and add the message again", k.partition, k.sort)
			return false
		}
		if len(wanted) == 0 || wanted[e.Key] {
			if before, ok := it.follows(); ok {
				r.follows[k] = before
			}
			if q.PerKey > 0 && !e.DeliverAt.IsZero() {
				r.timed[k] = true
			}
		}
		return pager.Offer(e)
	})
	return pager.Page(), cmp.Or(err, r.store.explain(stray))
}

// headSpan leaves out what the query's Only rules out.
func (n shards) headSpan(q outbox.HeadQuery) span {
	keys, positions := q.Only.Keys, q.Only.Positions
	wanted := n.all()
	if len(keys) > 0 && len(positions) == 0 {
		wanted = distinct(mapped(keys, n.of))
	}
	sp := queueSpan(q.Topic, wanted, q.Limit)
	if len(keys) == 0 && len(positions) > 0 {
		sp.where = "sk BETWEEN :first AND :last"
		sp.values = item{":first": text(sortable(slices.Min(positions))), ":last": text(beyond(sortable(slices.Max(positions))))}
	}
	return sp
}

// missingFrom returns the messages that those on the page follow, but that are not on it.
func (r headReader) missingFrom(page outbox.Page) (missing []key) {
	onPage := make(map[key]bool, len(page.Entries))
	for i := range page.Entries {
		k := r.shards.queueKey(page.Entries[i].Topic, page.Entries[i].Handle())
		before, ok := r.follows[k]
		for ok && r.timed[before] {
			before, ok = r.follows[before]
		}
		if ok && !onPage[before] {
			missing = append(missing, before)
		}
		onPage[k] = true
	}
	return distinct(missing)
}

// getSettled returns some attributes of those of the items that exist. Unlike any other read, a transactional
// one is cancelled if an item is still being written. That can't harm the writer, whose
// transaction is decided by the time that any of it shows.
func (s *Store) getSettled(ctx context.Context, keys []key, attributes ...string) (found []item, err error) {
	var mu sync.Mutex
	expression, names := projection(append([]string{attrPartition, attrSort}, attributes...))
	err = inParallel(ctx, slices.Collect(slices.Chunk(keys, MaxTxItems)), func(ctx context.Context, keys []key) error {
		out, err := s.client.TransactGetItems(ctx, &sdk.TransactGetItemsInput{TransactItems: mapped(keys, func(k key) types.TransactGetItem {
			return types.TransactGetItem{Get: &types.Get{TableName: &s.table, Key: k.item(), ProjectionExpression: expression, ExpressionAttributeNames: names}}
		})})
		if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		for _, r := range out.Responses {
			if len(r.Item) > 0 {
				found = append(found, r.Item)
			}
		}
		return nil
	})
	return found, err
}
