//go:build unix

package chaos

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// edit replaces some text in one of the project's files.
type edit struct{ file, from, to string }

// overlay returns the path of a file for `go build -overlay`, which makes one edit in each file.
func overlay(t *testing.T, edits ...edit) string {
	replace := make(map[string]string)
	for _, e := range edits {
		original, err := filepath.Abs(filepath.Join(root, e.file))
		check(t, err)
		source, err := os.ReadFile(original)
		check(t, err)
		if n := strings.Count(string(source), e.from); n != 1 {
			t.Fatalf("%s has %q %d times, and not once", e.file, e.from, n)
		}
		replace[original] = filepath.Join(t.TempDir(), "changed.go")
		check(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), e.from, e.to, 1)), 0o600))
	}
	spec, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	check(t, err)
	path := filepath.Join(t.TempDir(), "overlay.json")
	check(t, os.WriteFile(path, spec, 0o600))
	return path
}
