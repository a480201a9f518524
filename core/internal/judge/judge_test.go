package judge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/internal/trouble"
	"github.com/outfuse/outfuse/core/outbox"
)

// entry is the message with a one-letter name. Those in upper case have a key.
func entry(name string) *outbox.Entry {
	e := &outbox.Entry{Message: outbox.Message{ID: name}, Position: int64(name[0])}
	if name == strings.ToUpper(name) {
		e.Key = name
	}
	return e
}

func results() map[string]outbox.Result {
	failed := errors.New("failed")
	return map[string]outbox.Result{
		"503": {Outcome: outbox.Faulted, Err: failed}, "500": {Outcome: outbox.Ambiguous, Err: failed},
		"400": {Outcome: outbox.Refused, Err: failed}, "big": {Outcome: outbox.Unsendable, Err: failed},
		"429": {Outcome: outbox.Faulted, Err: &outbox.RetryAfterError{Err: failed, Delay: time.Minute}},
	}
}

func start() time.Time { return time.Unix(1000, 0) }

// play sends one message after another. "a:500=outage" is a's result and the verdict that it must
// get. "a:" begins a send whose result comes later.
func play(t *testing.T, policy Policy, script string) *Judge {
	t.Helper()
	policy.MaxAttempts, policy.Refusals = cmp.Or(policy.MaxAttempts, 20), cmp.Or(policy.Refusals, 1)
	j, begun := New(policy), make(map[string]Moment)
	for i, word := range strings.Fields(script) {
		name, rest, _ := strings.Cut(word, ":")
		result, want, _ := strings.Cut(rest, "=")
		began := cmp.Or(begun[name], j.Now())
		switch delete(begun, name); result {
		case "":
			begun[name] = began
		case "ok":
			j.Confirmed(entry(name).Handle(), began)
		default:
			if got := describe(j.Failed(entry(name), results()[result], began, start())); got != want {
				t.Fatalf("send %d, %s, got the verdict %q", i+1, word, got)
			}
		}
	}
	return j
}

func describe(v Verdict) string {
	switch {
	case v.GiveUp != "":
		return fmt.Sprint(v.GiveUp, v.Attempts)
	case v.NewlyBlocked:
		return "blocked"
	case v.Outage:
		return "outage"
	default:
		return "retry"
	}
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		policy Policy
		script string
	}{
		"faults with no confirmation are an outage": {script: "A:503=outage A:503=outage A:503=outage A:503=outage"},
		"one ambiguous message is no outage":        {script: "A:500=outage A:500=retry A:500=blocked A:500=retry"},
		"two are":                                   {script: "A:500=outage B:500=outage A:500=outage B:500=outage A:500=outage"},
		"a message that fails while others get through is at fault itself": {
			script: "A:503=outage x:ok A:503=retry A:503=blocked",
		},
		"so is one that fails beside a confirmation": {script: "A: x:ok A:503=retry A:503=retry A:503=blocked"},
		"an outage charges nothing": {
			Policy{MaxAttempts: 1}, "a:500=outage b:500=outage a:500=outage b:500=outage x:ok a:ok b:ok",
		},
		"each charge takes a confirmation of a message sent since": {
			Policy{MaxAttempts: 2}, "x: a:500=outage x:ok a:500=retry y:ok a:500=blocked a:500=retry z:ok a:500=exhausted2",
		},
		"a fault is never charged": {Policy{MaxAttempts: 1}, "a:503=outage x:ok a:503=retry y:ok a:503=blocked"},
		"a message with a key is never given up": {
			Policy{MaxAttempts: 1}, "A:400=retry x:ok A:500=retry y:ok A:500=blocked B:big=blocked",
		},
		"unless its key may go on": {Policy{PassDead: true}, "A:400=refused1 B:big=unsendable1"},
		"refusals make three dead letters for each confirmation": {
			script: "a:400=refused1 b:400=refused1 c:400=refused1 d:400=outage d:400=outage x:ok d:400=refused3",
		},
		"but not for one of a message that was sent before them": {
			script: "x: a:400=refused1 b:400=refused1 c:400=refused1 x:ok d:400=outage",
		},
		"a doubtful refusal is tried again": {
			Policy{Refusals: 4}, "a:400=retry a:400=retry a:400=blocked a:400=refused4",
		},
		"more than three refused messages are an outage": {
			Policy{Refusals: 10}, "A:400=retry B:400=retry c:400=retry A:400=retry d:400=outage A:400=outage",
		},
	} {
		t.Run(name, func(t *testing.T) { play(t, c.policy, c.script) })
	}
}

func TestOnlyARetryAfterThatCouldBeForEveryKeyPausesTheTopic(t *testing.T) {
	if j := play(t, Policy{}, "A:429=outage"); !j.PausedUntil().Equal(start().Add(time.Minute)) {
		t.Errorf("a first failure pauses it until %v", j.PausedUntil())
	}
	if j := play(t, Policy{}, "A:big=blocked A:429=retry"); j.PausedUntil().IsZero() {
		t.Error("a message that used to be unsendable doesn't pause it")
	}
	j := play(t, Policy{}, "A:500=outage x:ok A:429=retry")
	if retryAt := j.Failing(outbox.Group{Key: "A"}).RetryAt; !j.PausedUntil().IsZero() || !retryAt.Equal(start().Add(time.Minute)) {
		t.Errorf("a key that fails alone pauses it until %v, and waits until %v", j.PausedUntil(), retryAt)
	}
}

func TestRetriesAreOfferedWhenDueAndThoseThatHaveFailedLeastComeFirst(t *testing.T) {
	j := play(t, Policy{}, "A:500=outage B:500=outage x:ok A:500=retry A:500=blocked B:500=retry C:500=outage")
	due := func(after time.Duration, alone bool) (ids []string) {
		for _, m := range j.Due(start().Add(after), 10, alone, func(outbox.Group) bool { return true }) {
			ids = append(ids, m.ID)
		}
		return ids
	}
	const ms = time.Millisecond
	got := [][]string{due(49*ms, false), due(50*ms, false), due(99*ms, true), due(200*ms, true), due(900*ms, true), due(1200*ms, true)}
	if want := [][]string{nil, {"C"}, nil, {"B", "A"}, nil, {"B", "A"}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNotesLetAnotherJudgeGoOn(t *testing.T) {
	policy := Policy{MaxAttempts: 2, Refusals: 1}
	first := play(t, policy, "a:500=outage x:ok a:500=retry y:ok B:500=outage c:400=refused1")
	notes := first.TakeNotes(10)
	if len(notes.Messages.Failing) != 1 || notes.Topic.Refusals != 1 {
		t.Fatalf("the notes are %+v, want the message with a charge, and the refusal", notes)
	}
	second := New(policy)
	second.Restore(*notes.Topic, notes.Messages.Failing, start())
	if v := second.Failed(entry("a"), results()["500"], second.Now(), start()); describe(v) != "exhausted2" {
		t.Errorf("the verdict is %+v", v)
	}
	if notes = second.TakeNotes(10); !slices.Equal(notes.Messages.Gone, []int64{'a'}) || notes.Topic.Recorded != 0 {
		t.Errorf("the notes are then %+v", notes)
	}
	if second.GiveBack(notes); len(second.TakeNotes(10).Messages.Gone) != 1 {
		t.Error("notes that weren't saved are lost")
	}
}

func TestAPauseThatWasNeverSavedOutlastsARestore(t *testing.T) {
	j := play(t, Policy{}, "A:429=outage")
	if j.Restore(trouble.Topic{}, nil, start()); !j.PausedUntil().Equal(start().Add(time.Minute)) {
		t.Errorf("it is paused until %v", j.PausedUntil())
	}
}

func TestOnlyAPauseThatWasSavedCanBeLifted(t *testing.T) {
	j := play(t, Policy{}, "A:429=outage")
	j.Saved(j.TakeNotes(10))
	if !j.PauseWasLifted(trouble.Topic{}) {
		t.Error("a record that has lost its pause doesn't lift it")
	}
	if j.Failed(entry("B"), results()["429"], j.Now(), start().Add(time.Hour)); j.PauseWasLifted(trouble.Topic{}) {
		t.Error("a record that never had the new pause lifts it")
	}
}

func TestARetryThatFellDueWhileTheLeaseWasAwaitedIsWorthATry(t *testing.T) {
	j := New(Policy{})
	j.Restore(trouble.Topic{}, []trouble.Message{
		{Key: "due", Position: 1, RetryAt: start().Add(5 * time.Second)}, {Key: "later", Position: 2, RetryAt: start().Add(time.Minute)},
	}, start().Add(6*time.Second))
	if due, later := j.WorthRetrying(outbox.Group{Key: "due"}, start()), j.WorthRetrying(outbox.Group{Key: "later"}, start()); !due || later {
		t.Errorf("the one that is due is worth it: %t, and the later one: %t", due, later)
	}
}

func TestOnlyARoundWithNoConfirmationCounts(t *testing.T) {
	var r Rounds
	down, slowDown := results()["503"].Err, results()["429"].Err
	r.Failed(1, down)
	r.Confirmed()
	r.Failed(2, down)
	held := r.Held()
	if fruitless, _ := r.End(10); fruitless || held != 1 {
		t.Fatalf("a round with a confirmation held %d places, and was fruitless: %t", held, fruitless)
	}
	if r.Failed(3, down); r.Held() != 0 {
		t.Error("a send of the round before holds a place")
	}
	r.Failed(11, down)
	r.Failed(12, slowDown)
	if fruitless, cause := r.End(20); !fruitless || !errors.Is(cause, slowDown) || r.Fruitless() != 1 {
		t.Errorf("End returned %t and %v, after %d fruitless rounds", fruitless, cause, r.Fruitless())
	}
}

// The receiver refuses everything for a moment, and some of those answers come late.
func TestLateRefusalsDoNotStartTheCountAgain(t *testing.T) {
	play(t, Policy{}, "a: b: c: d: a:400=refused1 b:400=refused1 e:ok c:400=retry d:400=retry c:ok d:400=refused2")
}
