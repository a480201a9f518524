package admin

import (
	"context"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/outbox"
)

const maxShelfIDs = 100

// bulkRequest is a replay or a drop.
type bulkRequest struct {
	selection
	ShelfIDs []string `json:"shelf_ids"`
	All      bool     `json:"all"`
	DryRun   bool     `json:"dry_run"`
	// Batches asks a dry run to name the messages that it counts, and Only passes one batch back.
	Batches bool          `json:"batches"`
	Only    *fingerprints `json:"only"`
}

// filters has one for each shelf id, or else just one.
func (r bulkRequest) filters() ([]Filter, error) {
	f, err := r.filter(usualBulk, maxBulk)
	f.only = r.Only
	switch {
	case err != nil:
		return nil, err
	case r.Batches && !r.DryRun:
		return nil, misuse("only a dry run gives batches")
	case r.ShelfIDs == nil && !r.All && f.ID+f.Topic+f.Subscription+string(f.Reason) == "" && f.Since.IsZero():
		return nil, misuse("say which messages: give shelf_ids, id, topic, subscription, reason, since or all")
	case r.ShelfIDs == nil:
		return []Filter{f}, nil
	case len(r.ShelfIDs) > maxShelfIDs:
		return nil, misuse("there are %d shelf_ids, over the limit of %d", len(r.ShelfIDs), maxShelfIDs)
	}
	var filters []Filter
	for _, f.ShelfID = range slices.Compact(slices.Sorted(slices.Values(r.ShelfIDs))) {
		if err := setting.Name("a shelf id", f.ShelfID); err != nil {
			return nil, misuseError{err}
		}
		filters = append(filters, f)
	}
	return filters, nil
}

type bulkReply struct {
	Count int `json:"count"`
	// Last is the greatest shelf id among the messages selected, and Until the latest time.
	Last    string    `json:"last,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	More    bool      `json:"more"`
	Batches []batch   `json:"batches,omitempty"`
}

// batch is the fields that narrow a request to some of the messages that a dry run has counted.
type batch struct {
	After   string       `json:"after,omitzero"`
	Through string       `json:"through"`
	Only    fingerprints `json:"only"`
}

// addToBatch takes messages in the order of their shelf ids.
func (r *bulkReply) addToBatch(m outbox.Shelved) {
	if len(r.Batches) == 0 {
		r.Batches = []batch{{}}
	} else if last := r.Batches[len(r.Batches)-1]; len(last.Only) == pageSize {
		r.Batches = append(r.Batches, batch{After: last.Through})
	}
	last := &r.Batches[len(r.Batches)-1]
	last.Through, last.Only = m.ShelfID, append(last.Only, fingerprintOf(m.Slot))
}

func (h *handler) replay(ctx context.Context, r bulkRequest) (bulkReply, error) {
	filters, err := r.filters()
	if err != nil {
		return bulkReply{}, err
	}
	return h.bulk(ctx, r, mapped(filters, Filter.ForReplay), func(f Filter) (int, error) { return h.admin.Replay(ctx, f, ReplayOptions{}) })
}

func (h *handler) drop(ctx context.Context, r bulkRequest) (bulkReply, error) {
	filters, err := r.filters()
	if err != nil {
		return bulkReply{}, err
	}
	return h.bulk(ctx, r, mapped(filters, Filter.ForDrop), func(f Filter) (int, error) { return h.admin.Drop(ctx, f, DropOptions{All: true}) })
}

func (h *handler) bulk(ctx context.Context, r bulkRequest, filters []Filter, act func(Filter) (int, error)) (reply bulkReply, err error) {
	counted := func(outbox.Shelved) {}
	if r.Batches {
		counted = reply.addToBatch
	}
	for i := 0; i < len(filters) && err == nil; i++ {
		if filters[i].Limit -= reply.Count; filters[i].Limit == 0 {
			reply.More = true
			break
		}
		var pinned Filter
		var n int
		if pinned, n, err = h.admin.pin(ctx, filters[i], counted); n == 0 {
			continue
		}
		if pinned.Until.After(reply.Until) {
			reply.Until = pinned.Until
		}
		if reply.Last = pinned.Through; n == filters[i].Limit {
			reply.More, err = h.anyAfter(ctx, filters[i], reply.Last)
		}
		if err == nil && !r.DryRun {
			n, err = act(pinned)
		}
		reply.Count += n
	}
	return reply, partly(reply.Count, err)
}

func (h *handler) anyAfter(ctx context.Context, f Filter, shelfID string) (bool, error) {
	f.After, f.Limit = shelfID, 1
	_, n, err := h.admin.Pin(ctx, f)
	return n > 0, err
}
