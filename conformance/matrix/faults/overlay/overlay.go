// Package overlay builds the project with some of its text replaced, without changing any file.
package overlay

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Edit replaces some text, which must stand once in the file.
type Edit struct{ File, From, To string }

// Write fills dir, and returns the path for the go command's -overlay flag. Root is the checkout,
// and each edit is to a different file of it.
func Write(dir, root string, edits ...Edit) (string, error) {
	replace := make(map[string]string)
	for i, e := range edits {
		original, err := filepath.Abs(filepath.Join(root, e.File))
		if err != nil {
			return "", err
		}
		source, err := os.ReadFile(original)
		if err != nil {
			return "", err
		}
		if n := strings.Count(string(source), e.From); n != 1 {
			return "", fmt.Errorf("%s has %q %d times and not once, so the edit must be written anew", e.File, e.From, n)
		}
		replace[original] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		if err := os.WriteFile(replace[original], []byte(strings.Replace(string(source), e.From, e.To, 1)), 0o600); err != nil {
			return "", err
		}
	}
	spec, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, spec, 0o600)
}
