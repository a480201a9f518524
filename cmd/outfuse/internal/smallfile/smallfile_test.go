package smallfile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/smallfile"
)

func TestAByteOrderMarkGivesTheEncoding(t *testing.T) {
	for name, saved := range map[string]string{
		"clean":         "é\nb\n",
		"UTF-8":         "\ufeffé\nb\n",
		"little-endian": "\xff\xfe\xe9\x00\n\x00b\x00\n\x00",
		"big-endian":    "\xfe\xff\x00\xe9\x00\n\x00b\x00\n",
	} {
		path := filepath.Join(t.TempDir(), "ca.pem")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := smallfile.Read(path); string(got) != "é\nb\n" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
