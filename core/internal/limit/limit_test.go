package limit

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

// destination serves so many requests at once, and queues the rest.
type destination struct {
	workers int
	serve   func(now time.Duration) time.Duration
}

type outcome struct {
	confirmed int
	// peak is the most in flight, and mean their average, from the given time on.
	peak int
	mean float64
}

// drive keeps the limit full from time 0 to end.
func drive(l *Limit, d destination, from, end time.Duration) (o outcome) {
	type send struct {
		ticket      Ticket
		began, ends time.Duration
	}
	var sends []send
	freeAt := make([]time.Duration, d.workers)
	for now := time.Duration(0); now < end; {
		for len(sends) < l.Value() {
			s := send{ticket: l.Start(len(sends) + 1), began: now}
			worker := slices.Index(freeAt, slices.Min(freeAt))
			s.ends = max(now, freeAt[worker]) + d.serve(now)
			freeAt[worker] = s.ends
			i, _ := slices.BinarySearchFunc(sends, s, func(a, b send) int { return cmp.Compare(a.ends, b.ends) })
			sends = slices.Insert(sends, i, s)
		}
		s := sends[0]
		if now >= from {
			o.confirmed, o.peak = o.confirmed+1, max(o.peak, len(sends))
			o.mean += float64(len(sends)) * float64(s.ends-now) / float64(end-from)
		}
		now, sends = s.ends, sends[1:]
		l.Confirmed(s.ticket, 1, now-s.began)
	}
	return o
}

func steady(d time.Duration) func(time.Duration) time.Duration {
	return func(time.Duration) time.Duration { return d }
}

func slowTail(seed uint64) func(time.Duration) time.Duration {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(time.Duration) time.Duration {
		return min(time.Duration(float64(20*ms)*math.Exp(1.38*random.NormFloat64())), 3*time.Second)
	}
}

func TestItReachesTheCeilingInSpiteOfALongTail(t *testing.T) {
	for seed := range uint64(100) {
		if o := drive(New(32, true, time.Minute), destination{32, slowTail(seed)}, 0, 10*time.Second); o.mean < 0.9*32 {
			t.Errorf("seed %d: %.1f of 32 were in flight", seed, o.mean)
		}
	}
	for seed := range uint64(20) {
		if o := drive(New(256, true, time.Minute), destination{256, slowTail(seed)}, 2*time.Second, 3*time.Second); o.mean < 0.95*256 {
			t.Errorf("seed %d: after two seconds, %.1f of 256 were in flight", seed, o.mean)
		}
	}
}

func TestAnEvenDestinationHasItsCeilingAfterFiveRoundTrips(t *testing.T) {
	if o := drive(New(256, true, time.Minute), destination{256, steady(200 * ms)}, 1001*ms, 1500*ms); o.peak != 256 {
		t.Errorf("%d were in flight", o.peak)
	}
}

func TestItStopsWhereMoreInFlightOnlyQueues(t *testing.T) {
	for _, workers := range []int{1, 4, 12, 20, 50} {
		o := drive(New(256, true, time.Minute), destination{workers, steady(250 * ms)}, 0, 5*time.Minute)
		if most := workers * 4 * 300; o.peak > max(16, 4*workers) || o.confirmed < most*3/4 {
			t.Errorf("%d workers had up to %d requests, and confirmed %d of %d", workers, o.peak, o.confirmed, most)
		}
	}
}

func TestNoiseDoesNotRatchetItUp(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		uneven := func(time.Duration) time.Duration { return time.Duration(random.ExpFloat64() * float64(250*ms)) }
		if o := drive(New(256, true, time.Minute), destination{4, uneven}, 0, 20*time.Minute); o.peak > 128 || o.mean > 24 {
			t.Errorf("seed %d: four workers had up to %d requests, and %.1f on average", seed, o.peak, o.mean)
		}
	}
}

func TestItComesDownWhenADestinationStartsToQueueButNotWhenItIsOnlySlower(t *testing.T) {
	for workers, want := range map[int]func(mean float64) bool{
		8:   func(mean float64) bool { return mean < 24 },
		256: func(mean float64) bool { return mean > 250 },
	} {
		l := New(256, true, time.Minute)
		drive(l, destination{256, steady(10 * ms)}, 0, time.Second)
		if o := drive(l, destination{workers, steady(100 * ms)}, 40*time.Second, time.Minute); !want(o.mean) {
			t.Errorf("with %d workers, %.1f were in flight", workers, o.mean)
		}
	}
}

func TestOnlyTopicsThatHaveSlowedShareACeiling(t *testing.T) {
	for _, c := range []struct {
		latency            time.Duration
		slowedTopics, want int
	}{
		{10 * ms, 4, 256},
		{100 * ms, 1, 256},
		{100 * ms, 4, 32},
		{100 * ms, 500, 8},
	} {
		l := New(256, true, time.Minute)
		drive(l, destination{256, steady(10 * ms)}, 0, time.Second)
		l.ShareAmong(c.slowedTopics)
		if o := drive(l, destination{256, steady(c.latency)}, 40*time.Second, time.Minute); o.peak != c.want {
			t.Errorf("at %s, with %d slowed topics, %d were in flight, want %d", c.latency, c.slowedTopics, o.peak, c.want)
		}
		if drive(l, destination{256, steady(10 * ms)}, 0, 10*time.Second); l.Value() != 256 {
			t.Errorf("at its first latency again, the limit is %d", l.Value())
		}
	}
}

func TestItDoesNotGrowUnlessItIsInUse(t *testing.T) {
	l := New(256, true, time.Minute)
	for range 1000 {
		l.Confirmed(l.Start(2), 1, 10*ms)
	}
	if l.Value() != firstLimit {
		t.Errorf("it is %d", l.Value())
	}
}

func TestPlacesAreLostAtOnceAndWonBackSlowly(t *testing.T) {
	l := New(10, false, time.Minute)
	lose := func() { l.Lose(Ticket{}, 10) }
	var got []int
	for _, event := range []func(){
		lose, lose, l.Restore, // which waits for a confirmation
		func() { l.Confirmed(Ticket{}, 19, ms) }, func() { l.Confirmed(Ticket{}, 1, ms) }, func() { l.Confirmed(Ticket{}, 100, ms) },
		l.Restart, lose, lose, lose, lose,
		l.Restart, func() { l.Confirmed(Ticket{}, 4, ms) }, func() { l.Confirmed(Ticket{}, 8, ms) },
	} {
		event()
		got = append(got, l.Value())
	}
	if want := []int{9, 8, 8, 9, 10, 10, 4, 3, 2, 1, 1, 4, 8, 10}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARoundOfFailuresNeverRaisesIt(t *testing.T) {
	for lost, want := range map[int]int{0: 4, 8: 2, 20: 1} {
		l := New(10, false, time.Minute)
		for range lost {
			l.Lose(Ticket{}, 10)
		}
		if l.RestartNoHigher(); l.Value() != want {
			t.Errorf("after %d losses it is %d, want %d", lost, l.Value(), want)
		}
		if l.Confirmed(Ticket{}, 9, ms); l.Value() != 10 {
			t.Errorf("after %d losses and nine confirmations it is %d, want 10", lost, l.Value())
		}
	}
}

func TestALimitFarAboveWhatIsInUseStillBites(t *testing.T) {
	l := New(1000, false, time.Minute)
	if l.Lose(Ticket{}, 28); l.Value() != 27 {
		t.Errorf("after one of 28 was turned away, it is %d", l.Value())
	}
}

func TestItMakesNoExperimentThatWouldTimeSendsOut(t *testing.T) {
	for workers, want := range map[int]int{4: 8, 256: 256} {
		if o := drive(New(256, true, 15*time.Second), destination{workers, steady(5 * time.Second)}, 0, time.Hour); o.peak != want {
			t.Errorf("%d workers had up to %d requests, want %d", workers, o.peak, want)
		}
	}
}

func TestFaultsThatComeEvenOneAtATimeAreNotPutDownToLoad(t *testing.T) {
	for _, every := range []int{4, 10} {
		l := New(32, false, time.Minute)
		for i := range 2000 {
			if ticket := l.Start(l.Value()); i%every == 0 {
				l.Lose(ticket, l.Value())
			} else {
				l.Confirmed(ticket, 1, ms)
			}
		}
		if l.Value() < 30 {
			t.Errorf("with one fault in %d, it is %d", every, l.Value())
		}
	}
}
