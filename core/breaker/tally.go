package breaker

// tally counts the failures that could open a closed breaker. Its zero value has none.
type tally struct {
	// window is how many of the last calls count, or 0 if a success ends the count.
	window int
	// calls numbers the results, and failures has the numbers of those that count, oldest first.
	calls    int
	failures []int
}

func (t *tally) count() int { return len(t.failures) }

func (t *tally) failed(p Policy) {
	if t.window = 0; p.Window > p.Threshold {
		t.window = p.Window
	}
	t.calls++
	t.failures = append(t.failures, t.calls)
	t.keepLast(max(p.Window, p.Threshold))
}

func (t *tally) succeeded() {
	t.calls++
	t.keepLast(t.window)
}

func (t *tally) keepLast(calls int) {
	for len(t.failures) > 0 && t.failures[0] <= t.calls-calls {
		t.failures = t.failures[1:]
	}
}
