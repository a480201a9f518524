package storekit_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/storekit"
)

func TestPrepareFillsInOnlyWhatIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		given := []outbox.Message{{Topic: "a", Key: "k"}, {Topic: "b", ID: "mine", CreatedAt: time.Date(1990, time.January, 1, 0, 0, 0, 0, time.UTC)}}
		before := slices.Clone(given)
		prepared, refs, err := storekit.Intake{}.Prepare(t.Context(), given)
		if err != nil {
			t.Fatal(err)
		}

		id := prepared[0].ID
		if id == "" {
			t.Error("the first message got no id")
		}
		if want := []outbox.Message{{Topic: "a", Key: "k", ID: id, CreatedAt: time.Now()}, before[1]}; !reflect.DeepEqual(prepared, want) {
			t.Errorf("prepared %+v, want %+v", prepared, want)
		}
		if want := []outbox.Ref{{Topic: "a", Key: "k", ID: id}, {Topic: "b", ID: "mine"}}; !slices.Equal(refs, want) {
			t.Errorf("refs are %v, want %v", refs, want)
		}
		if !reflect.DeepEqual(given, before) {
			t.Errorf("the arguments became %+v", given)
		}
	})
}

func TestHookSetsHeadersOnACopy(t *testing.T) {
	type traceKey struct{}
	intake := storekit.Intake{Hook: func(ctx context.Context, m *outbox.Message) {
		m.Headers["trace"], m.Headers["saw"] = fmt.Sprint(ctx.Value(traceKey{})), m.ID
	}}
	shared := map[string]string{"tenant": "north"}
	prepared, refs, err := intake.Prepare(context.WithValue(t.Context(), traceKey{}, "4bf9"),
		[]outbox.Message{{Topic: "t", Headers: shared}, {Topic: "t"}})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []map[string]string{
		{"trace": "4bf9", "saw": refs[0].ID, "tenant": "north"},
		{"trace": "4bf9", "saw": refs[1].ID},
	} {
		if !maps.Equal(prepared[i].Headers, want) {
			t.Errorf("message %d has headers %v, want %v", i, prepared[i].Headers, want)
		}
	}
	if len(shared) != 1 {
		t.Errorf("the caller's headers became %v", shared)
	}
}

func TestPrepareValidatesWhatTheHookAdded(t *testing.T) {
	intake := storekit.Intake{Hook: func(_ context.Context, m *outbox.Message) { m.Headers[""] = "v" }}
	_, _, err := intake.Prepare(t.Context(), []outbox.Message{{Topic: "t"}})
	wantInvalid(t, err, "header name", "is empty", 0)
}

func TestPrepareAppliesTheStoresBodyLimit(t *testing.T) {
	prepare := func(limit, size int) error {
		_, _, err := storekit.Intake{MaxBodyBytes: limit}.Prepare(t.Context(), []outbox.Message{{Topic: "t", Body: make([]byte, size)}})
		return err
	}
	if err := prepare(10, 10); err != nil {
		t.Errorf("a body at the limit: %v", err)
	}
	wantInvalid(t, prepare(10, 11), "body", "is 11 bytes, over the limit of 10", 10)
	wantInvalid(t, prepare(2*outbox.MaxBodyBytes, outbox.MaxBodyBytes+1),
		"body", "is 16777217 bytes, over the limit of 16777216", outbox.MaxBodyBytes)
}

func TestPrepareSaysWhichOfSeveralIsInvalid(t *testing.T) {
	for want, messages := range map[string][]outbox.Message{
		"invalid message: topic is empty":                 {{}},
		"message 2 of 3: invalid message: topic is empty": {{Topic: "t"}, {}, {Topic: "t"}},
	} {
		prepared, refs, err := storekit.Intake{}.Prepare(t.Context(), messages)
		wantInvalid(t, err, "topic", "is empty", 0)
		if fmt.Sprint(err) != want || prepared != nil || refs != nil {
			t.Errorf("got %v, %v and error %q, want only the error %q", prepared, refs, err, want)
		}
	}
}

func wantInvalid(t *testing.T, err error, field, problem string, limit int) {
	t.Helper()
	want := outbox.InvalidError{Field: field, Problem: problem, Limit: limit}
	if got, ok := errors.AsType[*outbox.InvalidError](err); !ok || *got != want {
		t.Errorf("got %v, want %+v", err, want)
	}
}
