package sqs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/outfuse/outfuse/core/outbox"
)

// stub answers a subscription's calls before they are serialised, and so works on a fake clock.
type stub struct {
	outbox.Subscription
	t *testing.T
	// replies has those of the next receives.
	replies       chan []types.Message
	source        *Source
	redrivePolicy string

	mu sync.Mutex
	// entries is a log, such as "delete h1" or "hide h1 30".
	entries []string
	// refuse gives the error code for a handle, or "" for none. It runs while the request is open.
	refuse func(handle string) string
	err    error
}

func newStub(t *testing.T) *stub {
	s := &stub{t: t, replies: make(chan []types.Message, 10), refuse: func(string) string { return "" }}
	client := sdk.New(sdk.Options{APIOptions: []func(*middleware.Stack) error{func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("stub", s.answer), middleware.Before)
	}}})
	source, err := NewSource(client, SourceConfig{Queue: Queue{URL: "https://localhost/1/orders.fifo"}})
	s.check(err)
	s.source = source
	s.check(s.subscribe())
	return s
}

func (s *stub) subscribe() (err error) {
	s.Subscription, err = s.source.Subscribe(s.t.Context(), outbox.SubscribeRequest{Window: 100})
	return err
}

func (s *stub) answer(ctx context.Context, in middleware.InitializeInput, _ middleware.InitializeHandler) (
	out middleware.InitializeOutput, _ middleware.Metadata, err error,
) {
	switch in := in.Parameters.(type) {
	case *sdk.GetQueueAttributesInput:
		out.Result = &sdk.GetQueueAttributesOutput{Attributes: map[string]string{"RedrivePolicy": s.redrivePolicy}}
	case *sdk.ReceiveMessageInput:
		reply := &sdk.ReceiveMessageOutput{}
		select {
		case reply.Messages = <-s.replies:
		case <-time.After(time.Duration(in.WaitTimeSeconds) * time.Second):
		case <-ctx.Done():
			return out, middleware.Metadata{}, ctx.Err()
		}
		out.Result = reply
	case *sdk.DeleteMessageBatchInput:
		reply := &sdk.DeleteMessageBatchOutput{}
		for _, e := range in.Entries {
			if s.accept(&reply.Failed, e.Id, *e.ReceiptHandle, "delete "+*e.ReceiptHandle) {
				reply.Successful = append(reply.Successful, types.DeleteMessageBatchResultEntry{Id: e.Id})
			}
		}
		out.Result = reply
	case *sdk.ChangeMessageVisibilityBatchInput:
		reply := &sdk.ChangeMessageVisibilityBatchOutput{}
		for _, e := range in.Entries {
			if s.accept(&reply.Failed, e.Id, *e.ReceiptHandle, fmt.Sprint("hide ", *e.ReceiptHandle, " ", e.VisibilityTimeout)) {
				reply.Successful = append(reply.Successful, types.ChangeMessageVisibilityBatchResultEntry{Id: e.Id})
			}
		}
		out.Result = reply
	}
	return out, middleware.Metadata{}, s.err
}

func (s *stub) accept(failed *[]types.BatchResultErrorEntry, id *string, handle, entry string) bool {
	s.mu.Lock()
	s.entries = append(s.entries, entry)
	s.mu.Unlock()
	code := s.refuse(handle)
	if code != "" {
		*failed = append(*failed, types.BatchResultErrorEntry{Id: id, Code: &code})
	}
	return code == ""
}

func refusing(codes map[string]string) func(string) string {
	return func(handle string) string { return codes[handle] }
}

// wantSent checks the entries since it was last called, in any order.
func (s *stub) wantSent(want ...string) {
	s.t.Helper()
	if slices.Sort(s.entries); !slices.Equal(s.entries, want) {
		s.t.Fatalf("sent %q, want %q", s.entries, want)
	}
	s.entries = nil
}

func message(id, handle, group string) types.Message {
	return types.Message{MessageId: &id, ReceiptHandle: &handle, Attributes: map[string]string{groupID: group}}
}

// deliver has SQS reply with the messages, and returns what Receive makes of that within a second.
func (s *stub) deliver(messages ...types.Message) []outbox.Delivery {
	s.replies <- messages
	return s.receive(10)
}

func (s *stub) receive(limit int) []outbox.Delivery {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	deliveries, err := s.Receive(ctx, limit)
	if ctx.Err() == nil {
		s.check(err)
	}
	return deliveries
}

func (s *stub) ack(deliveries ...outbox.Delivery) error {
	var receipts []outbox.Receipt
	for _, d := range deliveries {
		receipts = append(receipts, d.Receipt)
	}
	return s.Ack(s.t.Context(), receipts)
}

func (s *stub) extendAfter(d time.Duration) {
	s.t.Helper()
	time.Sleep(d)
	s.check(s.Extend(s.t.Context()))
}

func (s *stub) wantLost(deliveries []outbox.Delivery, want ...string) {
	s.t.Helper()
	var lost []string
	for _, d := range deliveries {
		select {
		case <-d.Lost:
			lost = append(lost, d.ID)
		default:
		}
	}
	if !slices.Equal(lost, want) {
		s.t.Fatalf("%q are lost, want %q", lost, want)
	}
}

func (s *stub) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
