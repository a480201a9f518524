package pace

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadsAreHurriedOnlyWhileThatFindsMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const now, ms = time.Nanosecond, time.Millisecond
		var p Pace
		// Each message is found after the waits listed.
		for i, want := range [][]time.Duration{
			{ms, 2 * ms}, {}, {now}, {now, now}, {now, now, now}, {now, now, now, ms}, {now, now, ms}, {now, ms}, {ms},
		} {
			p.Hinted()
			var got []time.Duration
			for range want {
				got = append(got, p.Next(time.Second))
			}
			p.Found(1)
			if after := p.Next(time.Second); !slices.Equal(got, want) || after != calmPoll {
				t.Fatalf("message %d had the waits %v and then %v, want %v", i, got, after, want)
			}
		}
	})
}
