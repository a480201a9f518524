package breaker

import (
	"context"
	"time"
)

// Custom is a breaker of your own for topics. The set still decides when a topic has failed often
// enough to trip, and still ends a trip with a trial; yours decides how long the trip lasts.
// Its methods must be safe for concurrent use. An error or a panic in one is logged.
type Custom interface {
	// Trip is called when a topic trips, or fails its trial.
	Trip(ctx context.Context, topic string) error
	// CoolDown is called at the start of each sweep.
	CoolDown(ctx context.Context) error
	// Tripped is called after CoolDown, and lists the topics to leave alone in this sweep.
	Tripped(ctx context.Context) ([]string, error)
}

func (s *Set) isCustom(name Name) bool { return s.cfg.Custom != nil && name.Kind == KindTopic }

func (s *Set) tickCustom(ctx context.Context) {
	s.call("Custom.CoolDown", func() error { return s.cfg.Custom.CoolDown(ctx) })
	var topics []string
	if !s.call("Custom.Tripped", func() (err error) { topics, err = s.cfg.Custom.Tripped(ctx); return err }) {
		return // the last list stands
	}
	withheld := make(map[string]bool, len(topics))
	for _, topic := range topics {
		withheld[topic] = true
	}
	s.mu.Lock()
	s.withheld = withheld
	sweepTime := s.sweep.Time
	s.mu.Unlock()

	for topic := range withheld {
		e := event{signal: failedTooOften, now: time.Now(), until: sweepTime, cause: "tripped by the custom breaker"}
		s.advance(ctx, s.Status(Topic(topic)), e)
	}
}
