package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// countdown is a breaker.Custom that leaves a tripped topic alone for one more sweep each time.
// The sweeper still decides when a topic trips, and still ends each trip with a trial.
type countdown struct {
	mu    sync.Mutex
	trips map[string]int
	left  map[string]int // sweeps to sit out
}

func newCountdown() *countdown {
	return &countdown{trips: make(map[string]int), left: make(map[string]int)}
}

// Trip is called when a topic trips, or fails its trial.
func (c *countdown) Trip(_ context.Context, topic string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trips[topic]++
	c.left[topic] = c.trips[topic]
	fmt.Printf("  %s: tripped, and sits out %d\n", topic, c.left[topic])
	return nil
}

// CoolDown is called at the start of each sweep.
func (c *countdown) CoolDown(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range c.left {
		if c.left[topic]--; c.left[topic] < 0 {
			delete(c.left, topic)
		}
	}
	return nil
}

// Tripped lists the topics to leave alone in this sweep.
func (c *countdown) Tripped(context.Context) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.left)), nil
}
