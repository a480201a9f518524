package storetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/outfuse/outfuse/core/outbox"
)

func listingCases() []testCase {
	return []testCase{
		{"ListShelved/applies every filter before the limit", listFilters},
		{"ListShelved/filters compare as bytes", listComparesAsBytes},
		{"ListShelved/pages in order of shelf id", listPages},
		{"ListShelved/orders what is due by due time", listOrdersByDue},
		{"ListShelved/leaves out content unless asked", listLeavesOutContent},
		{"CountShelved/tallies one state by subscription and topic", tallyGroups},
	}
}

func listFilters(r *rig) {
	// Each differs from the first in one way.
	a, b, c, d, e, f, g := letter("a"), letter("b"), letter("c"), letter("d"), letter("e"), letter("f"), letter("g")
	b.State, c.Subscription, d.Topic, e.ID = outbox.Dispatched, "billing", "invoices", a.ID
	f.Reason, g.ShelvedAt = outbox.ReasonExpired, a.ShelvedAt.Add(time.Millisecond)
	r.put(g, f, e, d, c, b, a)

	type query = outbox.ShelfQuery
	for _, tc := range []struct {
		rule  string
		query query
		want  []string
	}{
		{"no filter matches everything", query{}, []string{"a", "b", "c", "d", "e", "f", "g"}},
		{"States matches a state", query{States: []outbox.State{outbox.Dispatched}}, []string{"b"}},
		{"States matches no other state", query{States: []outbox.State{outbox.Scheduled, outbox.Quarantined}}, nil},
		{"States matches any of several", query{States: []outbox.State{outbox.Dispatched, outbox.Dead}}, []string{"a", "b", "c", "d", "e", "f", "g"}},
		{"Subscription matches a subscription", query{Subscription: new("billing")}, []string{"c"}},
		{"an empty Subscription matches the sweeper", query{Subscription: new("")}, []string{"a", "b", "d", "e", "f", "g"}},
		{"Topic matches the topic", query{Topic: "invoices"}, []string{"d"}},
		{"ShelfID matches the shelf id", query{ShelfID: "e"}, []string{"e"}},
		{"ID matches the message's id", query{ID: "a"}, []string{"a", "e"}},
		{"Reason matches the reason", query{Reason: outbox.ReasonExpired}, []string{"f"}},
		{"Since matches those shelved at or after it", query{Since: g.ShelvedAt}, []string{"g"}},
		{"After matches greater shelf ids", query{After: "e"}, []string{"f", "g"}},
		{"other filters apply beside ShelfID", query{ShelfID: "a", Topic: "invoices"}, nil},
		{"filters apply together", query{
			States: []outbox.State{outbox.Dead}, Subscription: new(""), Topic: topic, Reason: outbox.ReasonRefused, Since: a.ShelvedAt, After: "a",
		}, []string{"e", "g"}},
	} {
		r.wantListed(tc.rule, tc.query, tc.want...)
		tc.query.Limit = 1
		r.wantListed(tc.rule+", and Limit counts only matches", tc.query, tc.want[:min(1, len(tc.want))]...)
	}
}

func listComparesAsBytes(r *rig) {
	letters := each(awkwardText(), func(text string) outbox.Shelved {
		s := letter(text)
		s.Topic, s.Subscription = text, text
		return s
	})
	r.put(letters...)
	for _, text := range awkwardText() {
		r.wantListed("Topic compares as bytes", outbox.ShelfQuery{Topic: text}, text)
		r.wantListed("Subscription compares as bytes", outbox.ShelfQuery{Subscription: &text}, text)
		r.wantListed("ID compares as bytes", outbox.ShelfQuery{ID: text}, text)
		r.wantListed("ShelfID compares as bytes", outbox.ShelfQuery{ShelfID: text}, text)
	}
}

func listPages(r *rig) {
	r.put(each(awkwardText(), letter)...)
	q := outbox.ShelfQuery{Limit: 4}
	for page := range slices.Chunk(slices.Sorted(slices.Values(awkwardText())), q.Limit) {
		r.wantListed("pages follow the byte order of shelf ids, here after "+show(q.After), q, page...)
		q.After = page[len(page)-1]
	}
	r.wantListed("nothing comes after the last page", q)
}

func listOrdersByDue(r *rig) {
	never := time.Time{}
	for id, due := range map[string]time.Time{
		"a": at(3), "b": never, "c": at(2), "D": at(2), "e": time.Unix(0, 0), "f": at(4), "g": at(0).AddDate(7000, 0, 0),
	} {
		s := letter(id)
		s.State, s.Due = outbox.Scheduled, due
		r.put(s)
	}
	const rule = "DueBy matches due times at or before it, in order of due time and then shelf id"
	r.wantListed(rule, outbox.ShelfQuery{DueBy: at(3)}, "e", "D", "c", "a")
	r.wantListed(rule+", before Limit applies", outbox.ShelfQuery{DueBy: at(3), Limit: 2}, "e", "D")
	r.wantListed(rule+", in any time zone", outbox.ShelfQuery{DueBy: at(1).In(time.FixedZone("", 3600))}, "e")
	r.wantListed("a message with no due time is never due", outbox.ShelfQuery{
		States: []outbox.State{outbox.Scheduled}, Subscription: new(""), DueBy: at(0).AddDate(8000, 0, 0),
	}, "e", "D", "c", "a", "f", "g")
	r.wantShelf("without DueBy the order is that of shelf ids", "D", "a", "b", "c", "e", "f", "g")
}

func listLeavesOutContent(r *rig) {
	s := outbox.Shelved{Slot: firstSlot("full"), Label: fullLabel(), Message: fullMessage("full")}
	r.put(s)
	list := r.list(outbox.ShelfQuery{})
	wantEqual(r, "ListShelved returns what was put", len(list), 1)
	outline := s
	outline.Body, outline.Headers = nil, nil
	r.wantShelved("without Content, only the body and headers are left out", list[0], outline)
	r.wantShelved("with Content, nothing is left out", r.shelved("full"), s)
}

func tallyGroups(r *rig) {
	want := []outbox.Tally{
		{Subscription: "", Topic: "a", Count: 3},
		{Subscription: "", Topic: "A", Count: 1},
		{Subscription: "", Topic: "a ", Count: 1},
		{Subscription: "billing", Topic: "a", Count: 2},
		{Subscription: "Billing", Topic: "a", Count: 1},
	}
	for group, tally := range want {
		for i := range tally.Count {
			s := letter(fmt.Sprint(group, "-", i))
			s.Subscription, s.Topic = tally.Subscription, tally.Topic
			r.put(s)
		}
	}
	other := letter("!other")
	other.State = outbox.Dispatched
	r.put(other)

	wantSet(r, "CountShelved counts one state by subscription and topic, compared as bytes", r.tally(outbox.Dead, 100), want)
	wantSet(r, "a state with no messages has no tallies", r.tally(outbox.Scheduled, 100), nil)
	const limit = 4
	total := 0
	for _, tally := range r.tally(outbox.Dead, limit) {
		if !slices.ContainsFunc(want, func(whole outbox.Tally) bool {
			return whole.Subscription == tally.Subscription && whole.Topic == tally.Topic && 0 < tally.Count && tally.Count <= whole.Count
		}) {
			r.failf("a tally cut short by Limit is part of the whole, and never zero: got %s", show(tally))
		}
		total += tally.Count
	}
	wantEqual(r, "CountShelved stops at Limit, over all subscriptions and topics together", total, limit)
}
