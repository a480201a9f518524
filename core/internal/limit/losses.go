package limit

const (
	// placePerConfirmation is how much of a lost place a confirmation wins back. So a destination that
	// is full turns away about one request in twenty, and errors that are rarer than that cost nothing.
	placePerConfirmation = 1.0 / 20
	// enoughSingles is how many confirmations of sends that went one at a time make a measurement.
	enoughSingles = 20
	// forgetAfter is how many confirmations in a row show that the destination has stopped erring.
	forgetAfter = 200
)

// losses is the places that a destination's faults have cost.
//
// One bad instance behind a load balancer fails its share of requests however few there are, and
// would drive the limit down to 1. But what fails even then can't be due to load. So that share is
// measured, and from then on costs nothing.
type losses struct {
	places float64
	// A full destination also fails a message twice, which makes it look like a bad one. So each place
	// that is given back uses up a confirmation. owed is the places that wait for one, and unused
	// the confirmations that are to spare.
	owed, unused int
	// These count the results of sends that began while the limit was 1.
	singlesConfirmed, singlesFailed int
	sinceFault                      int
}

func (l *losses) confirmed(n int, single bool) {
	gain := placePerConfirmation
	if l.singlesConfirmed >= enoughSingles {
		// The measurement is rough, and one that is too low would let the limit sink again.
		gain += min(1.5*float64(l.singlesFailed)/float64(l.singlesConfirmed), 0.6)
	} else if single {
		gain = 0 // the limit stays at 1 until the measurement is made
	}
	l.places = max(l.places-gain*float64(n), 0)
	l.unused += n
	l.giveBack()
	if single {
		l.singlesConfirmed++
		if l.singlesConfirmed%enoughSingles == 0 && l.singlesFailed > 0 {
			l.places = 0
		}
	}
	l.sinceFault += n
	if l.sinceFault >= forgetAfter {
		l.singlesConfirmed, l.singlesFailed = 0, 0
	}
}

// failed takes a place, unless there is none to spare.
func (l *losses) failed(single, spare bool) {
	l.sinceFault = 0
	if single {
		l.singlesFailed++
	}
	if spare {
		l.places++
	}
}

// restore gives one place back, once there is a confirmation for it.
func (l *losses) restore() {
	l.owed++
	l.giveBack()
}

// restart forgets the lost places, and keeps what is known of the destination's share of failures.
func (l *losses) restart() { l.places, l.owed, l.unused = 0, 0, 0 }

// giveBack returns the places that are owed, as far as confirmations allow.
func (l *losses) giveBack() {
	l.owed = min(l.owed, l.whole())
	n := min(l.owed, l.unused)
	l.places, l.owed, l.unused = max(l.places-float64(n), 0), l.owed-n, l.unused-n
}

// whole counts a place as lost until all of it has been won back.
func (l *losses) whole() int { return int(l.places + 0.999) }
