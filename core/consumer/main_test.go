package consumer_test

import (
	"runtime"
	"testing"
)

// TestMain uses one processor. With more, the race detector crashes when two goroutines of a synctest
// bubble fire due timers at once: see "Virtual time" in docs/testing.md.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}
