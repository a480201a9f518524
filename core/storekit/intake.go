package storekit

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

// Intake is the part of [outbox.Writer.Add] that is the same in every store.
type Intake struct {
	// MaxBodyBytes is the store's own limit, if it is lower than [outbox.MaxBodyBytes].
	MaxBodyBytes int
	// Hook is optional.
	Hook outbox.AddHook
}

// Prepare fills in defaults, runs the hook and validates. It leaves its arguments as they were.
func (in Intake) Prepare(ctx context.Context, messages []outbox.Message) ([]outbox.Message, []outbox.Ref, error) {
	prepared := make([]outbox.Message, len(messages))
	refs := make([]outbox.Ref, len(messages))
	now := time.Now()
	for i, m := range messages {
		if err := in.prepare(ctx, &m, now); err != nil {
			if len(messages) > 1 {
				err = fmt.Errorf("message %d of %d: %w", i+1, len(messages), err)
			}
			return nil, nil, err
		}
		prepared[i], refs[i] = m, m.Ref()
	}
	return prepared, refs, nil
}

func (in Intake) prepare(ctx context.Context, m *outbox.Message, now time.Time) error {
	if m.ID == "" {
		m.ID = outbox.NewID()
	}
	if m.CreatedAt.IsZero() {
		m.CreatedAt = now
	}
	if in.Hook != nil {
		headers := make(map[string]string, len(m.Headers))
		maps.Copy(headers, m.Headers)
		m.Headers = headers
		in.Hook(ctx, m)
	}
	if limit := in.MaxBodyBytes; limit > 0 && len(m.Body) > limit {
		return &outbox.InvalidError{Field: "body", Limit: limit, Problem: fmt.Sprintf("is %d bytes, over the limit of %d", len(m.Body), limit)}
	}
	return m.Validate()
}
