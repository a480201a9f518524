package simulation

import "slices"

// Kind is a kind of fault.
type Kind string

// Faults that are part of the workload, or last for a whole run.
const (
	lateCommit      Kind = "late commit"
	rollback        Kind = "rollback"
	commitInDoubt   Kind = "commit in doubt"
	poisonToSend    Kind = "poison for the broker"
	poisonToHandle  Kind = "poison for the handler"
	skewedClock     Kind = "skewed clock"
	tornRead        Kind = "read that is no snapshot"
	reusedPosition  Kind = "reused position"
	freezePastLease Kind = "freeze past a lease"
	freezePastClaim Kind = "freeze past a consumer's claims"
	unevenLatency   Kind = "uneven latency"
	hangingKey      Kind = "key that hangs"
	readByKey       Kind = "busy key, read by key"
	steppedOver     Kind = "busy key, stepped over"
	tornReadByKey   Kind = "read by key that is no snapshot"
	noisyNeighbour  Kind = "deadline beside a troubled key"
	killingMessage  Kind = "message that kills its process"
	nearLimit       Kind = "message near the broker's delivery limit"
	parkedBehind    Kind = "message parked behind its key"
	parkedTwice     Kind = "second delivery of a parked message"
	takenFromQueue  Kind = "message taken off the queue by its handler"
	parkedFromQueue Kind = "message parked from the queue"
)

// Faults of one process.
const (
	crash   Kind = "crash"
	restart Kind = "restart"
	freeze  Kind = "freeze"
)

// Faults of the store, for one process or all.
const (
	storeOutage   Kind = "store outage"
	errorBefore   Kind = "store error before a write"
	errorAfter    Kind = "store error after a write"
	lateWrite     Kind = "write that lands after its error"
	storeHang     Kind = "store hang"
	databaseCrash Kind = "database crash"
	lostLeases    Kind = "lost leases"
)

// Faults of one topic.
const (
	outage           Kind = "broker outage"
	ambiguousOutage  Kind = "ambiguous outage"
	refusal          Kind = "receiver that refuses everything"
	partialBatch     Kind = "partial batch"
	lostConfirmation Kind = "lost confirmation"
	lateArrival      Kind = "arrival after its error"
	hang             Kind = "broker hang"
	slowness         Kind = "slow broker"
	publisherPanic   Kind = "publisher panic"
	hold             Kind = "operator's hold"
	full             Kind = "full receiver"
	throttling       Kind = "Retry-After"
	purge            Kind = "purge during a send"
	skip             Kind = "skip during a send"
)

// Faults around the consumer.
const (
	dependencyOutage Kind = "dependency outage"
	dependencyHang   Kind = "dependency hang"
	lostSubscription Kind = "lost subscription"
	lostAck          Kind = "lost acknowledgement"
	movedKeys        Kind = "keys that move with messages in hand"
)

// What an operator does to a consumer's parked messages.
const (
	replayParked Kind = "replay of a parked message"
	skipParked   Kind = "skip of a parked message"
	dropParked   Kind = "drop of a parked message"
)

func processKinds() []Kind { return []Kind{crash, restart, freeze} }

func storeKinds() []Kind {
	return []Kind{storeOutage, errorBefore, errorAfter, lateWrite, storeHang, databaseCrash, lostLeases}
}

func topicKinds() []Kind {
	return []Kind{outage, ambiguousOutage, refusal, partialBatch, lostConfirmation, lateArrival, hang, slowness, publisherPanic, hold}
}

// paceKinds are the faults of a topic that matter most when it has many messages to send.
func paceKinds() []Kind { return []Kind{full, throttling, purge, skip} }

func consumerKinds() []Kind {
	return []Kind{dependencyOutage, dependencyHang, lostSubscription, lostAck, movedKeys}
}

func parkedKinds() []Kind { return []Kind{replayParked, skipParked, dropParked} }

// Kinds lists every kind of fault.
func Kinds() []Kind {
	return slices.Concat(
		[]Kind{lateCommit, rollback, commitInDoubt, poisonToSend, poisonToHandle, skewedClock, tornRead, reusedPosition, freezePastLease},
		[]Kind{unevenLatency, hangingKey, readByKey, steppedOver, tornReadByKey, noisyNeighbour},
		[]Kind{freezePastClaim, killingMessage, nearLimit, parkedBehind, parkedTwice, takenFromQueue, parkedFromQueue},
		processKinds(), storeKinds(), topicKinds(), paceKinds(), consumerKinds(), parkedKinds(),
	)
}
