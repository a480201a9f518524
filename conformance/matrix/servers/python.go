package servers

import "testing"

// Python returns the path of python3, for a writer in another language.
func Python(tb testing.TB) string {
	tb.Helper()
	path, err := findProgram("python3")
	kind{name: "Python"}.require(tb, err)
	return path
}
