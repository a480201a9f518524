package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/outfuse/outfuse/core/storekit"
)

// The server's error codes and labels.
const (
	codeBadValue            = 2
	codeUnauthorized        = 13
	codeNamespaceExists     = 48
	codeWriteConflict       = 112
	codeTransactionTooLarge = 388

	labelAborted       = "TransientTransactionError"
	labelUnknownCommit = "UnknownTransactionCommitResult"
)

// passing reports whether trying again may succeed. It doesn't say that the attempt had no effect.
func passing(err error) bool {
	return mongo.IsNetworkError(err) || hasLabel(err, labelAborted) || hasLabel(err, "RetryableWriteError") || hasCode(err,
		24, 112, 365, // LockTimeout, WriteConflict, TemporarilyUnavailable
		189, 11602, // PrimarySteppedDown, InterruptedDueToReplStateChange
		10107, 13435, 13436, // NotWritablePrimary, NotPrimaryNoSecondaryOk, NotPrimaryOrSecondary
		91, 11600, // ShutdownInProgress, InterruptedAtShutdown
		134, 239, 246, // ReadConcernMajorityNotAvailableYet, SnapshotTooOld, SnapshotUnavailable
		187, 262, 462, // LinearizableReadConcernError, ExceededTimeLimit, IngressRequestRateLimitExceeded
		43, 175, // CursorNotFound, QueryPlanKilled
	)
}

func hasCode(err error, codes ...int) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && slices.ContainsFunc(codes, server.HasErrorCode)
}

func hasLabel(err error, label string) bool {
	labeled, ok := errors.AsType[mongo.LabeledError](err)
	return ok && labeled.HasErrorLabel(label)
}

// explain adds what to do, where the server's own words don't say.
func explain(err error) error {
	server, ok := errors.AsType[mongo.ServerError](err)
	switch {
	case !ok:
		return err
	case server.HasErrorCodeWithMessage(codeBadValue, "hint provided does not correspond to an existing index"):
		return fmt.Errorf("%w: %w", missing("an index"), err)
	case server.HasErrorCode(codeTransactionTooLarge):
		return fmt.Errorf("the transaction doesn't fit in the server's cache, so put less in each or enlarge the cache: %w", err)
	default:
		return err
	}
}

// retry runs what can safely be repeated. It keeps f out of any session of the caller's.
func retry(ctx context.Context, f func(context.Context) error) error {
	ctx = mongo.NewSessionContext(ctx, nil)
	return explain(storekit.Retry(ctx, passing, func() error { return f(ctx) }))
}
