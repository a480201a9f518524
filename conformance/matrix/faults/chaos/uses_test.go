//go:build unix

package chaos

import (
	"context"
	"fmt"
	"time"
)

// use is how much of something a relay holds. Under load that follows its share of the topics, which
// goes from none to all and back. So a small leak shows only at rest.
type use struct {
	name string
	read func(context.Context) (float64, error)
	// share is what serving all the topics can add.
	share float64
	// warm is what a relay may keep at rest, mostly for its pool of connections.
	warm  float64
	fresh float64
}

// usesAtRest measures the spared relays before they have had any work.
func (r *round) usesAtRest() (uses []use) {
	for i, relay := range r.relays[:r.spared] {
		for _, u := range []use{
			{name: "goroutines", read: relay.metric("go_goroutines"), share: 40, warm: 5},
			{name: "connections and files", read: relay.metric("process_open_fds"), share: 25, warm: 16},
			// The next collection is due at twice what the last one left, so this ignores garbage.
			// Fresh relays differ by up to 4 MiB.
			{name: "heap goal", read: relay.metric("go_memstats_next_gc_bytes"), share: 8 << 20, warm: 9 << 20},
		} {
			u.name, u.fresh = fmt.Sprint(u.name, " of relay ", i), insist(r, u.read)
			uses = append(uses, u)
		}
	}
	return uses
}

// wantGivenBack wants idle relays to return to what they held when fresh.
func (r *round) wantGivenBack(uses []use) {
	const trafficLasts = 5 * time.Minute
	deadline := time.Now().Add(trafficLasts + patience)
	for _, u := range uses {
		held := insist(r, u.read)
		for held > u.fresh+u.warm && time.Now().Before(deadline) && sleep(r.lasting, 2*time.Second) {
			held = insist(r, u.read)
		}
		if r.t.Logf("%s: %.0f when fresh, and %.0f at rest", u.name, u.fresh, held); held > u.fresh+u.warm {
			r.t.Errorf("%s is not given back", u.name)
		}
	}
}
