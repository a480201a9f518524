// Package smallfile reads the files that are held whole in memory: settings and certificates.
package smallfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes is room for some 20,000 routes.
const maxBytes = 4 << 20

// Read returns a file's text, without its byte order mark, and converted to UTF-8 if that says UTF-16.
// It refuses a file that is too large to be the one meant, such as a database named by mistake.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return text, err
}
