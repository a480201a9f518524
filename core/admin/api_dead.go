package admin

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/outfuse/outfuse/core/internal/setting"
	"github.com/outfuse/outfuse/core/outbox"
)

const usualPage = 100

// selection is a [Filter] as a request gives it.
type selection struct {
	States       []outbox.State `json:"states"`
	ID           string         `json:"id"`
	Topic        string         `json:"topic"`
	Subscription string         `json:"subscription"`
	Reason       outbox.Reason  `json:"reason"`
	Since        time.Time      `json:"since"`
	Until        time.Time      `json:"until"`
	After        string         `json:"after"`
	Through      string         `json:"through"`
	Limit        int            `json:"limit"`
}

func (s selection) filter(usualLimit, mostLimit int) (Filter, error) {
	for _, state := range s.States {
		if !slices.Contains([]outbox.State{outbox.Dead, outbox.Quarantined, outbox.Waiting, outbox.Scheduled, outbox.Dispatched}, state) {
			return Filter{}, misuse("the state is %.64q, but must be dead, quarantined, waiting, scheduled or dispatched", state)
		}
	}
	limit, err := limitOf(s.Limit, usualLimit, mostLimit)
	return Filter{
			States: slices.Compact(slices.Sorted(slices.Values(s.States))),
			ID:     s.ID, Topic: s.Topic, Subscription: s.Subscription, Reason: s.Reason,
			Since: s.Since, Until: s.Until, After: s.After, Through: s.Through, Limit: limit,
		}, cmp.Or(err, optionalName("id", s.ID), optionalName("topic", s.Topic), optionalName("subscription", s.Subscription),
			optionalName("reason", string(s.Reason)), optionalName("after", s.After), optionalName("through", s.Through))
}

func optionalName(field, value string) error {
	if err := setting.Name(field, value); err != nil && value != "" {
		return misuseError{err}
	}
	return nil
}

func selectionOf(rawQuery string) (s selection, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return s, misuse("read the query: %w", err)
	}
	text := map[string]*string{"id": &s.ID, "topic": &s.Topic, "subscription": &s.Subscription, "reason": (*string)(&s.Reason), "after": &s.After}
	for name, values := range query {
		switch {
		case name == "state":
			for _, state := range values {
				s.States = append(s.States, outbox.State(state))
			}
		case len(values) > 1:
			err = errors.New("it is there more than once")
		case name == "since":
			s.Since, err = time.Parse(time.RFC3339, values[0])
		case name == "limit":
			s.Limit, err = strconv.Atoi(values[0])
		case text[name] != nil:
			*text[name] = values[0]
		default:
			err = errors.New("there is no such filter")
		}
		if err != nil {
			return s, misuse("parameter %.64q: %w", name, err)
		}
	}
	return s, nil
}

type listReply struct {
	Messages []Summary `json:"messages"`
	// Next is the "after" of the next page, if there is one.
	Next string `json:"next,omitzero"`
	More bool   `json:"more"`
}

func (h *handler) list(r *http.Request) (listReply, error) {
	return h.listMatching(r, func(*Filter) {})
}

// listMatching lists by the request's filter, as narrowed.
func (h *handler) listMatching(r *http.Request, narrow func(*Filter)) (listReply, error) {
	s, err := selectionOf(r.URL.RawQuery)
	if err != nil {
		return listReply{}, err
	}
	f, err := s.filter(usualPage, pageSize)
	if err != nil {
		return listReply{}, err
	}
	narrow(&f)
	reply, size := listReply{Messages: []Summary{}}, f.Limit
	f.Limit++
	for m, err := range h.admin.List(r.Context(), f) {
		switch {
		case err != nil:
			return listReply{}, err
		case len(reply.Messages) == size:
			reply.Next, reply.More = reply.Messages[size-1].ShelfID, true
		default:
			reply.Messages = append(reply.Messages, SummaryOf(m))
		}
	}
	return reply, nil
}

func (h *handler) show(r *http.Request) (Details, error) {
	shelfID := r.PathValue("shelf_id")
	if err := optionalName("the shelf id", shelfID); err != nil {
		return Details{}, err
	}
	m, err := h.admin.Show(r.Context(), shelfID)
	if err != nil {
		return Details{}, err
	}
	h.admin.logAction(r.Context(), ActionShow, Filter{Topic: m.Topic, ID: m.ID, ShelfID: shelfID}.attrs()...)
	return DetailsOf(m), nil
}
