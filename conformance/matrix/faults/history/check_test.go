package history_test

import (
	"testing"
	"time"

	"github.com/outfuse/outfuse/conformance/matrix/faults/history"
	"github.com/outfuse/outfuse/core/outbox"
)

func TestLost(t *testing.T) {
	cases{
		"never arrived":          {func(s script) { s.commit("a1", "a2"); s.receive("a2") }, []string{"lost a1"}},
		"rolled back":            {func(s script) { s.add("a1").Rollback() }, nil},
		"in doubt, none arrived": {func(s script) { s.doubt("a1", "b1") }, nil},
		"in doubt, all arrived":  {func(s script) { s.doubt("a1", "b1"); s.receive("b1", "a1") }, nil},
		"in doubt, half arrived": {func(s script) { s.doubt("a1", "b1"); s.receive("a1") }, []string{"lost b1"}},
		"never retried":          {func(s script) { s.passable("b1"); s.retryLater("b1", 0) }, []string{"lost b1"}},
		"replayed into nowhere": {func(s script) {
			s.poison("a1")
			s.refuse("a1")
			s.Replayed(ref("a1"))
		}, []string{"lost a1"}},
	}.run(t)
}

func TestPhantom(t *testing.T) {
	cases{
		"never added":          {func(s script) { s.receive("a1") }, []string{"phantom a1"}},
		"rolled back":          {func(s script) { s.add("a1").Rollback(); s.receive("a1") }, []string{"phantom a1"}},
		"rolled back and dead": {func(s script) { s.add("a1").Rollback(); s.refuse("a1") }, []string{"phantom a1"}},
		"a doubt that ended":   {func(s script) { s.doubt("a1").Rollback(); s.receive("a1") }, []string{"phantom a1"}},
		"before the commit":    {func(s script) { tx := s.add("a1"); s.receive("a1"); _ = tx.Commit(works) }, []string{"phantom a1"}},
		"during the commit":    {func(s script) { _ = s.add("a1").Commit(func() error { s.receive("a1"); return nil }) }, nil},
		"on another topic": {func(s script) {
			s.commit("a1")
			s.Received(outbox.Ref{Topic: "mail", Key: "a", ID: "a1"})
		}, []string{"lost a1", "phantom a1"}},
	}.run(t)
}

func TestReordered(t *testing.T) {
	cases{
		"in one transaction":  {func(s script) { s.commit("a1", "a2"); s.receive("a2", "a1") }, []string{"reordered a2"}},
		"in one in doubt":     {func(s script) { s.doubt("a1", "a2"); s.receive("a2", "a1") }, []string{"reordered a2"}},
		"in two":              {func(s script) { s.commit("a1"); s.commit("a2"); s.receive("a2", "a1") }, []string{"reordered a2"}},
		"behind one in doubt": {func(s script) { s.doubt("a1"); s.commit("a2"); s.receive("a2", "a1") }, nil},
		"behind one in doubt that has been seen": {func(s script) {
			s.doubt("a1", "a2")
			s.receive("a1")
			s.commit("a3")
			s.receive("a3", "a2")
		}, []string{"reordered a3"}},
		"different keys": {func(s script) { s.commit("a1", "b1"); s.receive("b1", "a1") }, nil},
		"no key":         {func(s script) { s.commit("1", "2"); s.receive("2", "1") }, nil},
		"one passed by two": {func(s script) {
			s.commit("a1")
			s.commit("a2")
			s.commit("a3")
			s.receive("a2", "a3", "a1")
		}, []string{"reordered a2", "reordered a3"}},
		"overlapping transactions": {func(s script) {
			first, second := s.add("a1"), s.add("a2")
			_, _ = first.Commit(works), second.Commit(works)
			s.receive("a2", "a1")
		}, nil},
		"added after a commit, by an older transaction": {func(s script) {
			older := s.add("b1")
			s.commit("a1")
			older.Add(history.Message{Ref: ref("a2")})
			_ = older.Commit(works)
			s.receive("b1", "a2", "a1")
		}, []string{"reordered a2"}},
		"delayed": {func(s script) {
			s.commitAs(history.Message{Ref: ref("a1"), Unordered: true})
			s.commit("a2")
			s.receive("a2", "a1")
		}, nil},
		"replayed": {func(s script) {
			s.poison("a1")
			s.commit("a2")
			s.refuse("a1")
			s.Replayed(ref("a1"))
			s.receive("a2", "a1")
		}, nil},
		"ahead of one that dies later": {func(s script) {
			s.poison("a1")
			s.commit("a2", "a3")
			s.receive("a2")
			s.refuse("a1")
			s.receive("a3")
		}, []string{"reordered a2"}},
		"ahead of another, and dead later": {func(s script) {
			s.commit("a1")
			s.poison("a2")
			s.receive("a2", "a1")
			s.refuse("a2")
		}, []string{"reordered a2"}},
		"replayed ahead of another": {func(s script) {
			s.commit("a1")
			s.poison("a2")
			s.refuse("a2")
			s.Replayed(ref("a2"))
			s.receive("a2", "a1")
		}, nil},
		"a duplicate": {func(s script) {
			s.commit("a1", "a2")
			s.Fault(history.Fault{Duplicates: 1})
			s.receive("a1", "a2", "a1")
		}, nil},
	}.run(t)
}

func TestAFailingMessageKeepsItsPlace(t *testing.T) {
	poison := func(s script, id string) { s.commitAs(history.Message{Ref: ref(id), Poison: true}) }
	cases{
		"dead by default":   {func(s script) { poison(s, "a1"); s.refuse("a1") }, []string{"displaced a1"}},
		"dead by a setting": {func(s script) { s.poison("a1"); s.refuse("a1") }, nil},
		"dead with no key":  {func(s script) { poison(s, "1"); s.refuse("1") }, nil},
		"passed while it fails": {func(s script) {
			poison(s, "a1")
			s.commit("a2")
			s.Failed(ref("a1"))
			s.receive("a2", "a1")
		}, []string{"reordered a2"}},
		"skipped": {func(s script) { s.commit("b1", "b2"); s.skip("b1"); s.receive("b2") }, nil},
		"purged":  {func(s script) { s.commit("a1", "a2"); s.Purged(ref("a1")); s.receive("a2") }, nil},
		"labelled as skipped, by nobody": {func(s script) {
			s.commit("a1")
			s.DeadLettered(ref("a1"), outbox.Label{Reason: outbox.ReasonSkipped})
		}, []string{"displaced a1"}},
		"passed before it is skipped": {func(s script) {
			s.commit("a1", "a2")
			s.Failed(ref("a1"))
			s.receive("a2")
			s.Skipped(ref("a1"))
			s.DeadLettered(ref("a1"), outbox.Label{Reason: outbox.ReasonSkipped})
		}, []string{"reordered a2"}},
		"skipped on its way, and replayed": {func(s script) {
			s.commit("a1")
			s.skip("a1")
			s.Replayed(ref("a1"))
			s.receive("a1", "a1", "a1")
		}, []string{"duplicated a1"}},
	}.run(t)
}

func TestAParkedMessageKeepsItsPlace(t *testing.T) {
	// quarantined has a2 committed behind a1, which is then quarantined.
	quarantined := func(passable bool, then func(script)) func(script) {
		return func(s script) {
			s.commitAs(history.Message{Ref: ref("a1"), Poison: true, Passable: passable})
			s.commit("a2")
			s.quarantine("a1", outbox.ReasonPermanent, 1)
			then(s)
		}
	}
	cases{
		"passed while it awaits a retry": {func(s script) {
			s.passable("a1")
			s.commit("a2")
			s.retryLater("a1", 0)
			s.receive("a2", "a1")
		}, []string{"reordered a2"}},
		"replayed in its place": {quarantined(false, func(s script) { s.receive("a1", "a2") }), nil},
		"replayed at the tail":  {quarantined(false, func(s script) { s.receive("a2", "a1") }), []string{"reordered a2"}},
		"never replayed":        {quarantined(false, func(s script) { s.receive("a2") }), []string{"lost a1"}},
		"passed by a setting":   {quarantined(true, func(s script) { s.receive("a2", "a1") }), nil},
		"skipped":               {quarantined(false, func(s script) { s.Skipped(ref("a1")); s.receive("a2", "a1") }), nil},
		"dropped":               {quarantined(false, func(s script) { s.Purged(ref("a1")); s.receive("a2") }), nil},
		"passed when one behind it is dropped": {quarantined(false, func(s script) {
			s.commit("a3")
			s.Purged(ref("a2"))
			s.receive("a3", "a1")
		}), []string{"reordered a3"}},
	}.run(t)
}

func TestUnfairQuarantine(t *testing.T) {
	after := func(cause func(script), reason outbox.Reason, attempts int) func(script) {
		return func(s script) {
			s.commit("a1")
			cause(s)
			s.quarantine("a1", reason, attempts)
			s.receive("a1")
		}
	}
	nothing, unfair := func(script) {}, []string{"unfair a1"}
	fails, crashes := func(s script) { s.Failed(ref("a1")) }, func(s script) { s.Crashed(ref("a1")) }
	cases{
		"exhausted":                 {after(fails, outbox.ReasonExhausted, 1), nil},
		"charged too often":         {after(fails, outbox.ReasonExhausted, 2), unfair},
		"expired":                   {after(fails, outbox.ReasonExpired, 1), unfair},
		"crashed":                   {after(crashes, outbox.ReasonCrashed, 1), nil},
		"beside another's crash":    {after(nothing, outbox.ReasonCrashed, 1), unfair},
		"skipped":                   {after(func(s script) { s.Skipped(ref("a1")) }, outbox.ReasonSkipped, 0), nil},
		"skipped, though by nobody": {after(nothing, outbox.ReasonSkipped, 0), unfair},
	}.run(t)
}

func TestDuplicated(t *testing.T) {
	// around puts a fault between two arrivals of a1 and b1.
	around := func(f history.Fault) func(script) {
		return func(s script) {
			s.commit("a1", "b1")
			s.receive("a1", "b1")
			s.Fault(f)()
			time.Sleep(time.Hour)
			s.receive("a1", "b1")
		}
	}
	// after lets a1 arrive twice, a second after a fault.
	after := func(f history.Fault) func(script) {
		return func(s script) {
			s.commit("a1")
			s.Fault(f)()
			time.Sleep(time.Second)
			s.receive("a1", "a1")
		}
	}
	cases{
		"explained":            {around(history.Fault{Duplicates: 2}), nil},
		"one too many":         {around(history.Fault{Duplicates: 1}), []string{"duplicated b1"}},
		"another topic's":      {around(history.Fault{Topic: "mail", Duplicates: 2}), []string{"duplicated a1", "duplicated b1"}},
		"another message's":    {around(history.Fault{ID: "b1", Duplicates: 2}), []string{"duplicated a1"}},
		"a fault that is over": {after(history.Fault{Duplicates: 1}), []string{"duplicated a1"}},
		"a fault that lingers": {after(history.Fault{Duplicates: 1, Linger: time.Second}), nil},
		"a fault yet to come": {func(s script) {
			s.commit("a1")
			s.receive("a1", "a1")
			s.Fault(history.Fault{Duplicates: 1})
		}, []string{"duplicated a1"}},
		"a message's own fault comes first": {func(s script) {
			s.commit("a1", "b1")
			s.receive("a1", "b1")
			s.Fault(history.Fault{Duplicates: 1})()
			s.Fault(history.Fault{ID: "a1", Duplicates: 1})
			s.receive("a1", "b1")
		}, nil},
		"a long fault is kept for last": {func(s script) {
			s.Fault(history.Fault{Duplicates: 1})
			around(history.Fault{Duplicates: 2})(s)
			s.commit("c1")
			s.receive("c1", "c1")
		}, nil},
	}.run(t)
}

func TestUnfair(t *testing.T) {
	// failing has a1 fail twice, with something in between, and then die of two attempts.
	failing := func(between func(script)) func(script) {
		return func(s script) {
			s.passable("a1")
			s.Failed(ref("a1"))
			between(s)
			s.Failed(ref("a1"))
			s.exhaust("a1", 2)
		}
	}
	cases{
		"poison":                     {func(s script) { s.poison("a1"); s.refuse("a1") }, nil},
		"refused for nothing":        {func(s script) { s.passable("a1"); s.Failed(ref("a1")); s.refuse("a1") }, []string{"unfair a1"}},
		"charged with no failure":    {func(s script) { s.passable("a1"); s.exhaust("a1", 0) }, []string{"unfair a1"}},
		"charged twice in an outage": {failing(func(script) {}), []string{"unfair a1"}},
		"while another arrived":      {failing(func(s script) { s.commit("b1"); s.receive("b1") }), nil},
		"while a call was served":    {failing(func(s script) { s.Served("orders") }), nil},
		"while another topic worked": {failing(func(s script) { s.Served("mail") }), []string{"unfair a1"}},
		"retried with a charge":      {func(s script) { s.passable("a1"); s.retryLater("a1", 1); s.receive("a1") }, []string{"unfair a1"}},
		"a fourth refusal": {func(s script) {
			s.commit("1", "2", "3", "4")
			s.Fault(history.Fault{DeadLetters: 3})
			s.refuse("1", "2", "3", "4")
		}, []string{"unfair 4"}},
	}.run(t)
}

func TestLate(t *testing.T) {
	taking := func(d time.Duration) func(script) {
		return func(s script) {
			time.Sleep(time.Hour)
			s.commitAs(history.Message{Ref: ref("a1"), Within: time.Second})
			time.Sleep(d)
			s.receive("a1")
		}
	}
	cases{
		"just in time": {taking(time.Second), nil},
		"too late":     {taking(time.Second + 1), []string{"late a1"}},
		"behind another key that hangs": {func(s script) {
			s.commit("a1")
			s.commitAs(history.Message{Ref: ref("b1"), Within: time.Second})
			time.Sleep(time.Minute)
			s.receive("a1", "b1")
		}, []string{"late b1"}},
	}.run(t)
}
