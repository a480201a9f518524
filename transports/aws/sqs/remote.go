package sqs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/transports/aws/internal/awskit"
)

// answerTimeout is how long SQS has to answer, beyond any time that it was asked to wait.
const answerTimeout = 10 * time.Second

// remote makes a consumer's requests of one queue. Each is tried once.
type remote struct {
	client *sdk.Client
	url    string
}

// maxReceiveCount is how often the queue's redrive policy lets a message be received. It is 0 if there
// is no policy, or the client isn't allowed to read it. Receiving goes on without that right, since
// SQS moves a message that is past the limit to another queue, and doesn't delete it.
func (r remote) maxReceiveCount(ctx context.Context) (int, error) {
	const name = types.QueueAttributeNameRedrivePolicy
	out, err := r.client.GetQueueAttributes(ctx, &sdk.GetQueueAttributesInput{QueueUrl: &r.url, AttributeNames: []types.QueueAttributeName{name}}, once)
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && strings.HasPrefix(refusal.ErrorCode(), "AccessDenied") {
		return 0, nil
	}
	if err != nil {
		return 0, r.failure("reading the redrive policy", err)
	}
	// SQS takes the count as a number or as a string, and json.Number reads both.
	var written struct{ MaxReceiveCount json.Number }
	if err := json.Unmarshal([]byte(cmp.Or(out.Attributes[string(name)], "{}")), &written); err != nil {
		return 0, r.failure("reading the redrive policy", err)
	}
	count, _ := written.MaxReceiveCount.Int64() // 0 if there is none
	return int(count), nil
}

func (r remote) receive(ctx context.Context, limit int, cfg SourceConfig) ([]arrival, error) {
	ctx, cancel := context.WithTimeout(ctx, cfg.WaitTime+answerTimeout)
	defer cancel()
	out, err := r.client.ReceiveMessage(ctx, &sdk.ReceiveMessageInput{
		QueueUrl: &r.url, MaxNumberOfMessages: int32(min(limit, awskit.MaxEntries)),
		VisibilityTimeout: seconds(cfg.VisibilityTimeout), WaitTimeSeconds: seconds(cfg.WaitTime),
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{receiveCount, sentTimestamp, groupID},
	}, once)
	if err != nil {
		return nil, r.failure("receiving", err)
	}
	arrivals := make([]arrival, len(out.Messages))
	for i, m := range out.Messages {
		arrivals[i] = arrivalOf(m, path.Base(r.url))
	}
	return arrivals, nil
}

// verdicts divides the tickets of a batch call. Any that is in neither list has failed for now.
type verdicts struct {
	done []ticket
	// void are those whose handles SQS no longer takes.
	void []ticket
}

func (r remote) delete(ctx context.Context, tickets []ticket) (verdicts, error) {
	return r.inBatches(ctx, "deleting", tickets, func(ctx context.Context, batch []ticket) (awskit.Reply, error) {
		in := &sdk.DeleteMessageBatchInput{QueueUrl: &r.url}
		for i, t := range batch {
			in.Entries = append(in.Entries, types.DeleteMessageBatchRequestEntry{Id: new(awskit.EntryID(i)), ReceiptHandle: &t.handle})
		}
		out, err := r.client.DeleteMessageBatch(ctx, in, once)
		if err != nil {
			return nil, err
		}
		return replyOf(out.Successful, func(e types.DeleteMessageBatchResultEntry) *string { return e.Id }, out.Failed), nil
	})
}

// hide keeps messages invisible for d from now. With 0, it gives them back.
func (r remote) hide(ctx context.Context, tickets []ticket, d time.Duration) (verdicts, error) {
	return r.inBatches(ctx, "changing visibility", tickets, func(ctx context.Context, batch []ticket) (awskit.Reply, error) {
		in := &sdk.ChangeMessageVisibilityBatchInput{QueueUrl: &r.url}
		for i, t := range batch {
			in.Entries = append(in.Entries, types.ChangeMessageVisibilityBatchRequestEntry{
				Id: new(awskit.EntryID(i)), ReceiptHandle: &t.handle, VisibilityTimeout: seconds(d),
			})
		}
		out, err := r.client.ChangeMessageVisibilityBatch(ctx, in, once)
		if err != nil {
			return nil, err
		}
		return replyOf(out.Successful, func(e types.ChangeMessageVisibilityBatchResultEntry) *string { return e.Id }, out.Failed), nil
	})
}

type batchCall func(context.Context, []ticket) (awskit.Reply, error)

// inBatches returns an error if any ticket has no verdict.
func (r remote) inBatches(ctx context.Context, doing string, tickets []ticket, call batchCall) (v verdicts, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var (
		wg sync.WaitGroup
		mu sync.Mutex
	)
	slots := make(chan struct{}, awskit.MaxRequests)
	for batch := range slices.Chunk(tickets, awskit.MaxEntries) {
		slots <- struct{}{}
		wg.Go(func() {
			reply, failed := call(ctx, batch)
			<-slots
			mu.Lock()
			defer mu.Unlock()
			if failed == nil {
				failed = v.add(batch, reply)
			}
			err = cmp.Or(err, failed)
		})
	}
	wg.Wait()
	if err != nil {
		return v, r.failure(doing, err)
	}
	return v, nil
}

func (v *verdicts) add(batch []ticket, reply awskit.Reply) (err error) {
	for i, t := range batch {
		switch refusal, mentioned := reply[awskit.EntryID(i)]; {
		case !mentioned:
			err = awskit.ErrUnmentioned
		case refusal == nil:
			v.done = append(v.done, t)
		case refusal.BlamesHandle():
			v.void = append(v.void, t)
		default:
			err = refusal
		}
	}
	return err
}

func (r remote) failure(doing string, err error) error {
	_, gone := errors.AsType[*types.QueueDoesNotExist](err)
	err = fmt.Errorf("queue %q: %s: %w", path.Base(r.url), doing, awskit.Redact(err))
	if gone {
		return fmt.Errorf("sqs: %w: %w", outbox.ErrEnded, err)
	}
	return fmt.Errorf("sqs: %w", err)
}
