package dynamodb

import (
	"github.com/outfuse/outfuse/core/outbox"
)

// The attributes. Times are microseconds since 1970.
const (
	attrPartition = "pk"
	attrSort      = "sk"

	attrID          = "id"
	attrTopic       = "topic"
	attrKey         = "key"
	attrType        = "type"
	attrContentType = "content_type"
	attrHeaders     = "headers"
	attrBody        = "body"
	attrCreatedAt   = "created_at"
	attrDeliverAt   = "deliver_at"

	attrShard    = "shard"
	attrPosition = "position"
	attrQueuedAt = "queued_at"
	// attrFollows is the sort key of the message before this one in its key, if one transaction or AddAfter says.
	attrFollows = "follows"

	attrShelfID      = "shelf_id"
	attrVersion      = "version"
	attrSubscription = "subscription"
	attrState        = "state"
	attrShelvedAt    = "shelved_at"
	attrDue          = "due"
	attrAttempts     = "attempts"
	attrReason       = "reason"
	attrLastError    = "last_error"
	attrChain        = "chain"
	attrFingerprint  = "fingerprint"
	// attrStamp is drawn anew for each write to the shelf. A version won't do as a condition: it
	// starts again at 1 if a shelf id is used again.
	attrStamp = "stamp"

	attrValue  = "value"
	attrShards = "shards"

	// attrExpires is the table's time to live, in seconds. Only the inbox's entries may have it.
	attrExpires = "expires"
)

func messageItem(k key, m outbox.Message) item {
	it := k.item()
	it.setText(attrID, m.ID)
	it.setText(attrTopic, m.Topic)
	it.setText(attrKey, m.Key)
	it.setText(attrType, m.Type)
	it.setText(attrContentType, m.ContentType)
	it.setTexts(attrHeaders, m.Headers)
	it.setBytes(attrBody, m.Body)
	it.setTime(attrCreatedAt, m.CreatedAt)
	it.setTime(attrDeliverAt, m.DeliverAt)
	return it
}

func (it item) message() outbox.Message {
	return outbox.Message{
		ID: it.text(attrID), Topic: it.text(attrTopic), Key: it.text(attrKey),
		Type: it.text(attrType), ContentType: it.text(attrContentType),
		Headers: it.texts(attrHeaders), Body: it.bytes(attrBody),
		CreatedAt: it.time(attrCreatedAt), DeliverAt: it.time(attrDeliverAt),
	}
}

func (n shards) entryItem(e outbox.Entry) item {
	it := messageItem(n.queueKey(e.Topic, e.Handle()), e.Message)
	it[attrShard] = text(indexPartition(n.ofMessage(e.Key, e.ID)))
	it[attrPosition] = number(e.Position)
	it.setTime(attrQueuedAt, e.QueuedAt)
	return it
}

func (it item) entry() outbox.Entry {
	return outbox.Entry{Message: it.message(), Position: it.number(attrPosition), QueuedAt: it.time(attrQueuedAt)}
}

// follows returns the message that a pending one names as being before it.
func (it item) follows() (before key, ok bool) {
	return key{it.text(attrPartition), it.text(attrFollows)}, it.text(attrFollows) != ""
}

func shelvedItem(k key, m outbox.Shelved) item {
	it := messageItem(k, m.Message)
	it.setText(attrShelfID, m.ShelfID)
	it[attrVersion] = number(m.Version)
	it.setText(attrSubscription, m.Subscription)
	it.setText(attrState, string(m.State))
	it.setTime(attrShelvedAt, m.ShelvedAt)
	it.setTime(attrDue, m.Due)
	it[attrAttempts] = number(int64(m.Attempts))
	it.setText(attrReason, string(m.Reason))
	it.setText(attrLastError, m.LastError)
	it.setText(attrChain, m.Chain)
	it.setText(attrFingerprint, m.Fingerprint)
	return it
}

func (it item) shelved() outbox.Shelved {
	return outbox.Shelved{
		Slot: outbox.Slot{ShelfID: it.text(attrShelfID), Version: it.number(attrVersion)},
		Label: outbox.Label{
			Subscription: it.text(attrSubscription), State: outbox.State(it.text(attrState)),
			ShelvedAt: it.time(attrShelvedAt), Due: it.time(attrDue), Attempts: int(it.number(attrAttempts)),
			Reason: outbox.Reason(it.text(attrReason)), LastError: it.text(attrLastError), Chain: it.text(attrChain),
		},
		Message: it.message(), Fingerprint: it.text(attrFingerprint),
	}
}

func withoutContent(m outbox.Shelved) outbox.Shelved {
	m.Body, m.Headers = nil, nil
	return m
}
