package sqs

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/outfuse/outfuse/core/outbox"
)

func TestNewSourceChecksItsConfig(t *testing.T) {
	client, queue := sdk.New(sdk.Options{Region: "us-east-1"}), Queue{Name: "orders"}
	for want, cfg := range map[string]SourceConfig{
		"a name must be":         {},
		"is in eu-west-1":        {Queue: Queue{URL: "https://sqs.eu-west-1.amazonaws.com/1/orders"}},
		"VisibilityTimeout":      {Queue: queue, VisibilityTimeout: 1500 * time.Millisecond},
		"seconds from 1 to 3600": {Queue: queue, VisibilityTimeout: 2 * time.Hour},
		"WaitTime":               {Queue: queue, WaitTime: -time.Second},
	} {
		if _, err := NewSource(client, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if _, err := NewSource(nil, SourceConfig{Queue: queue}); err == nil {
		t.Error("a nil client gave no error")
	}
}

func onStub(t *testing.T, test func(t *testing.T, s *stub)) {
	synctest.Test(t, func(t *testing.T) { test(t, newStub(t)) })
}

func TestOnlyWhatIsDueIsExtended(t *testing.T) {
	onStub(t, func(_ *testing.T, s *stub) {
		s.deliver(message("a", "a1", "A"))
		s.extendAfter(9 * time.Second)
		s.wantSent()
		s.deliver(message("b", "b1", "B"))
		s.extendAfter(time.Second)
		s.wantSent("hide a1 30")
		s.extendAfter(9 * time.Second)
		s.wantSent("hide b1 30")
	})
}

func TestOnlyAFailedDeleteIsRepeated(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		got := s.deliver(message("a", "a1", "A"), message("b", "b1", "B"), message("c", "c1", "C"))
		s.refuse = refusing(map[string]string{"b1": "InternalError", "c1": "ReceiptHandleIsInvalid"})
		if err := s.ack(got...); err == nil || errors.Is(err, outbox.ErrEnded) {
			t.Fatalf("got %v", err)
		}
		s.wantSent("delete a1", "delete b1", "delete c1")
		s.refuse = refusing(nil)
		s.extendAfter(10 * time.Second)
		s.check(s.ack(got...))
		s.wantSent("delete b1", "hide b1 30")
	})
}

func TestARedeliveryOfAHeldMessageOnlySwapsItsHandle(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		got := s.deliver(message("a", "a1", "A"))
		if again := s.deliver(message("a", "a2", "A")); len(again) > 0 {
			t.Fatal("it was returned twice")
		}
		// The poll is still open, and brings the message a third time during its deletion.
		s.refuse = func(handle string) string {
			if handle == "a2" {
				s.replies <- []types.Message{message("a", "a3", "A")}
				time.Sleep(time.Millisecond)
			}
			return ""
		}
		s.check(s.ack(got...))
		s.wantSent("delete a2", "delete a3")
	})
}

func TestARefusedExtensionLosesTheRestOfTheKey(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		got := s.deliver(message("a", "a1", "A"), message("b", "b1", "A"), message("c", "c1", "A"), message("d", "d1", "D"))
		s.refuse = refusing(map[string]string{"b1": "AWS.SimpleQueueService.MessageNotInflight", "d1": "InternalError"})
		time.Sleep(10 * time.Second)
		if err := s.Extend(t.Context()); err == nil {
			t.Fatal("no error")
		}
		s.wantLost(got, "b", "c")
		s.entries, s.refuse = nil, refusing(nil)
		s.extendAfter(0)
		s.check(s.ack(got[1:3]...))
		s.wantSent("hide d1 30")
		if len(s.deliver(message("b", "b2", "A"))) != 1 {
			t.Fatal("the lost message did not come again")
		}
	})
}

func TestAMessageIsLetGoAfterTwelveHours(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		got := s.deliver(message("a", "a1", "A"))
		s.extendAfter(12*time.Hour - 35*time.Second)
		s.wantSent("hide a1 30")
		s.wantLost(got)
		s.extendAfter(10 * time.Second)
		s.wantSent()
		s.wantLost(got, "a")
		if len(s.deliver(message("a", "a2", "A"))) != 1 {
			t.Fatal("it did not come again")
		}
	})
}

func TestAnAbandonedPollsMessagesAreKeptInOrder(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		s.receive(10)
		s.replies <- []types.Message{message("a", "a1", "A"), message("b", "b1", "A")}
		s.extendAfter(10 * time.Second)
		s.wantSent("hide a1 30", "hide b1 30")
		for _, want := range []string{"a", "b"} {
			if got := s.receive(1); len(got) != 1 || got[0].ID != want {
				t.Fatalf("got %+v, want only %s", got, want)
			}
		}
	})
}

func TestCloseGivesBackWhatTheLastPollBrings(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		s.deliver(message("a", "a1", "A"))
		s.receive(10)
		time.AfterFunc(time.Second/2, func() { s.replies <- []types.Message{message("b", "b1", "B")} })
		s.check(s.Close(t.Context()))
		s.wantSent("hide a1 0", "hide b1 0")
	})
}

func TestAnErrorShowsOnlyItsFirstLine(t *testing.T) {
	onStub(t, func(t *testing.T, s *stub) {
		s.err = errors.New("bad signature\nx-amz-security-token: secret")
		if _, err := s.Receive(t.Context(), 1); err == nil || !strings.HasSuffix(err.Error(), "bad signature") {
			t.Fatalf("got %v", err)
		}
	})
}

func TestABinaryAttributeIsAHeader(t *testing.T) {
	in := types.Message{MessageAttributes: map[string]types.MessageAttributeValue{"digest": {BinaryValue: []byte{0xFF, 0}}}}
	if got := arrivalOf(in, "orders").message.Headers["digest"]; got != "\xff\x00" {
		t.Errorf("got %q", got)
	}
}

func TestTheRedrivePolicyGivesTheDeliveryLimit(t *testing.T) {
	for policy, want := range map[string]int{"": 0, `{"maxReceiveCount":5}`: 5, `{"maxReceiveCount":"7"}`: 7} {
		s := newStub(t)
		s.redrivePolicy = policy
		s.check(s.subscribe())
		if got := s.deliver(message("1", "h1", "k"))[0].DeliveryLimit; got != want {
			t.Errorf("the policy %q gives a limit of %d, want %d", policy, got, want)
		}
	}
}

func TestOnlyARefusalToShowTheRedrivePolicyIsPassedOver(t *testing.T) {
	s := newStub(t)
	s.err = &smithy.GenericAPIError{Code: "AccessDenied"}
	s.check(s.subscribe())
	if s.err = (&smithy.GenericAPIError{Code: "RequestThrottled"}); s.subscribe() == nil {
		t.Error("it subscribed without knowing the limit")
	}
}
