package dynamodb

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/outfuse/outfuse/core/outbox"
)

// A link is an item that lists a parked message in its chain. It only points at the message, and is
// believed only if the message names that chain too. A process of the first release knows nothing of
// chains: when it deletes or relabels a message, the link stays behind. The next reader deletes it.

// linksPerQuery is about as many links as cost ten read units.
const linksPerQuery = 200

func linkItem(m outbox.Shelved, stamp types.AttributeValue) item {
	it := linkKey(m).item()
	it[attrChain], it[attrShelfID], it[attrStamp] = text(m.Chain), text(m.ShelfID), stamp
	return it
}

// listChains answers a query that has Chain or FirstOf.
func (s *Store) listChains(ctx context.Context, q outbox.ShelfQuery) (list []outbox.Shelved, err error) {
	var subscription string
	if q.Subscription != nil {
		subscription = *q.Subscription
	}
	if q.Chain != "" {
		list, err = s.listChain(ctx, linksPartition(subscription), q)
	} else {
		list, err = s.listFirsts(ctx, linksPartition(subscription), q.FirstOf)
	}
	if err != nil || q.Content {
		return list, err
	}
	return mapped(list, withoutContent), nil
}

func (s *Store) listChain(ctx context.Context, partition string, q outbox.ShelfQuery) ([]outbox.Shelved, error) {
	sp := span{
		partitions: []string{partition}, expect: q.Limit, newestFirst: q.Backward,
		where: "begins_with(sk, :chain)", values: item{":chain": text(q.Chain + "#")},
	}
	for {
		var links []item
		if err := s.walk(ctx, sp, func(link item) bool {
			links = append(links, link)
			return len(links) < q.Limit
		}); err != nil {
			return nil, err
		}
		list, loose, err := s.follow(ctx, links)
		if err != nil || len(loose) == 0 {
			return list, err
		}
		deleted, err := s.deleteLeftoverLinks(ctx, loose)
		if err != nil {
			return nil, err
		}
		// If none was a leftover, a consumer has just handled those messages. Reading a long chain
		// again each time might never end, but one that has more must not look empty.
		if deleted == 0 && len(list) > 0 {
			return list, nil
		}
	}
}

func (s *Store) listFirsts(ctx context.Context, partition string, chains []string) ([]outbox.Shelved, error) {
	links, err := s.firstLinks(ctx, partition, chains)
	if err != nil {
		return nil, err
	}
	firsts, loose, err := s.follow(ctx, links)
	if err != nil {
		return nil, err
	}
	for _, link := range loose {
		next, err := s.listChain(ctx, partition, outbox.ShelfQuery{Chain: link.text(attrChain), Limit: 1})
		if err != nil {
			return nil, err
		}
		firsts = append(firsts, next...)
	}
	return firsts, nil
}

// firstLinks takes one query if the subscription has few messages parked. Otherwise each further
// query starts at the next chain that is asked for, so a long chain is not read through.
func (s *Store) firstLinks(ctx context.Context, partition string, chains []string) (links []item, err error) {
	for left := slices.Sorted(slices.Values(chains)); len(left) > 0; {
		c := &cursor{query: s.queryOf(span{
			where:  "sk BETWEEN :first AND :end",
			values: item{":first": text(left[0]), ":end": text(beyond(left[len(left)-1]))},
		}, partition)}
		if err := s.fill(ctx, c, linksPerQuery); err != nil {
			return nil, err
		}
		for _, link := range c.page {
			i, wanted := slices.BinarySearch(left, link.text(attrChain))
			if left = left[i:]; wanted {
				links, left = append(links, link), left[1:]
			}
		}
		if c.ended {
			break
		}
	}
	return links, nil
}

// follow returns the messages that the links point at, in order, and the links that point at none.
func (s *Store) follow(ctx context.Context, links []item) (list []outbox.Shelved, loose []item, err error) {
	for batch := range slices.Chunk(links, batchSize) {
		found, err := s.getBatch(ctx, mapped(batch, messageKeyOf))
		if err != nil {
			return nil, nil, err
		}
		for _, link := range batch {
			if it := found[messageKeyOf(link)]; isLinked(it, link) {
				list = append(list, it.shelved())
			} else {
				loose = append(loose, link)
			}
		}
	}
	return list, loose, nil
}

// deleteLeftoverLinks deletes those of the links whose messages have left their chains, and counts them.
func (s *Store) deleteLeftoverLinks(ctx context.Context, links []item) (deleted int, err error) {
	for _, link := range links {
		// A link can be visible a moment before the message that is being parked with it.
		it, err := s.getSettledShelved(ctx, messageKeyOf(link))
		if err != nil {
			return deleted, err
		}
		if !isLinked(it, link) {
			n, err := s.apply(ctx, []move{{actions: []types.TransactWriteItem{s.remove(link.key(), ifUnchanged(link))}}})
			if deleted += n; err != nil {
				return deleted, err
			}
		}
	}
	return deleted, nil
}

func messageKeyOf(pointer item) key { return shelfKey(pointer.text(attrShelfID)) }

func isLinked(message, link item) bool {
	return message != nil && linkKey(message.shelved()) == link.key()
}

// getSettledShelved returns what links and guards depend on in a shelved message, or nil if it is not there.
func (s *Store) getSettledShelved(ctx context.Context, k key) (it item, err error) {
	err = s.retry(ctx, func() error {
		found, err := s.getSettled(ctx, []key{k}, attrShelfID, attrSubscription, attrChain, attrFingerprint)
		if len(found) > 0 {
			it = found[0]
		}
		return err
	})
	return it, err
}
