package dynamodb

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// This file is the table's layout, which can only be added to within a schema version:
//
//	pk                            sk                            holds
//	queue#<lane>#<shard>#<topic>  <position>#<hash of key, id>  a pending message
//	shelf#<shelf id>              #                             a shelved message and its label
//	state#<state>#<shard>         #<shelf id>                   its card: all but body and headers
//	due#<state>#<shard>           <due time>#<shelf id>         another card, if it has a due time
//	chains#<subscription>         <chain>#<shelf id>            its link, if it is in a chain
//	fingerprint#<fingerprint>     #                             its guard, if it has a fingerprint
//	records                       #<name>                       a record
//	inbox#<id>                    #<subscription>               an entry of the inbox
//	schema                        #                             the version, and the number of shards
//
// Pending messages alone have the attribute "shard", and so are alone in the index of topics.
const (
	// lane is always 0: it leaves room for splitting a topic between sweepers.
	lane = 0
	// sortPrefix keeps a sort key from being empty, which DynamoDB refuses.
	sortPrefix = "#"

	recordsPartition = "records"
)

// key is an item's primary key.
type key struct{ partition, sort string }

func (k key) item() item { return item{attrPartition: text(k.partition), attrSort: text(k.sort)} }

// shards is how many partitions a topic, or a state of the shelf, is spread over.
type shards int

func (n shards) of(name string) int {
	sum := sha256.Sum256([]byte(name))
	return int(binary.BigEndian.Uint64(sum[:]) % uint64(n))
}

// ofMessage keeps a key's messages together, and spreads those that have none.
func (n shards) ofMessage(key, id string) int { return n.of(cmp.Or(key, id)) }

func (n shards) all() []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// queueKey takes in the whole handle. So two writers that draw one position don't collide, and
// a delete needs no condition.
func (n shards) queueKey(topic string, h outbox.Handle) key {
	sum := sha256.Sum256([]byte(h.Key + "\x00" + h.ID))
	return key{queuePartition(topic, n.ofMessage(h.Key, h.ID)), fmt.Sprintf("%s#%x", sortable(h.Position), sum[:16])}
}

func (n shards) partitionOf(m outbox.Message) string {
	return queuePartition(m.Topic, n.ofMessage(m.Key, m.ID))
}

func queuePartition(topic string, shard int) string {
	return fmt.Sprintf("queue#%d#%d#%s", lane, shard, topic)
}

func indexPartition(shard int) string { return fmt.Sprintf("%d#%d", lane, shard) }

func shelfKey(shelfID string) key { return key{"shelf#" + shelfID, sortPrefix} }

// cardKeys says where a shelved message is listed.
func (n shards) cardKeys(m outbox.Shelved) []key {
	shard := n.of(m.ShelfID)
	keys := []key{{statePartition(m.State, shard), sortPrefix + m.ShelfID}}
	if !m.Due.IsZero() {
		keys = append(keys, key{duePartition(m.State, shard), sortableTime(m.Due) + "#" + m.ShelfID})
	}
	return keys
}

// listingKeys is cardKeys, and the message's link if it has one.
func (n shards) listingKeys(m outbox.Shelved) []key {
	if m.Chain == "" {
		return n.cardKeys(m)
	}
	return append(n.cardKeys(m), linkKey(m))
}

func linkKey(m outbox.Shelved) key {
	return key{linksPartition(m.Subscription), m.Chain + "#" + m.ShelfID}
}

// linksPartition has all of a subscription's chains, so that one query shows that it has none.
func linksPartition(subscription string) string { return "chains#" + subscription }

func guardKey(fingerprint string) key { return key{"fingerprint#" + fingerprint, sortPrefix} }

func statePartition(state outbox.State, shard int) string {
	return fmt.Sprintf("state#%s#%d", state, shard)
}

func duePartition(state outbox.State, shard int) string {
	return fmt.Sprintf("due#%s#%d", state, shard)
}

func recordKey(name string) key { return key{recordsPartition, sortPrefix + name} }

func inboxKey(subscription, id string) key { return key{"inbox#" + id, sortPrefix + subscription} }

func schemaKey() key { return key{"schema", sortPrefix} }

func sortable(n int64) string { return fmt.Sprintf("%019d", max(n, 0)) }

func sortableTime(t time.Time) string { return sortable(t.UnixMicro()) }

// beyond sorts after every sort key that starts with the number.
func beyond(number string) string { return number + "$" }
