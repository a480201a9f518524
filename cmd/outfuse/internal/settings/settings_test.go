package settings_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/settings"
)

type values struct {
	name, path string
	once       bool
}

func read(t *testing.T, text string) (got values, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "c.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := new(cobra.Command)
	cmd.Flags().String(settings.ConfigFlag, "", "")
	cmd.Flags().StringVar(&got.name, "name", "", "")
	cmd.Flags().StringVar(&got.path, "path", "", "")
	cmd.Flags().BoolVar(&got.once, "once", false, "")
	_, err = settings.Apply(cmd, func(name string) string { return map[string]string{"OUTFUSE_CONFIG": path}[name] })
	return got, err
}

func TestSavingAFileDifferentlyChangesNothing(t *testing.T) {
	const clean = "name: zürich\npath: C:\\temp\\ca.pem\nonce: true\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	want := values{name: "zürich", path: `C:\temp\ca.pem`, once: true}
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            crlf,
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
		"no last newline": strings.TrimSpace(clean),
		"tabs":            strings.NewReplacer(": ", ":\t", "\n", "\t\n").Replace(clean),
		"markers":         "---\n" + clean + "...\n",
		"folded":          strings.Replace(clean, "name: ", "name: >\n  ", 1),
		"literal":         strings.Replace(crlf, "path: ", "path: |\r\n  ", 1),
		"quoted":          "name: \"zürich\"\npath: 'C:\\temp\\ca.pem'\nonce: 'true'\n",
		"yes":             strings.Replace(clean, "true", "yes", 1),
		"On":              strings.Replace(clean, "true", "On", 1),
	} {
		if got, err := read(t, text); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAValueStaysAsItWasWritten(t *testing.T) {
	for text, want := range map[string]values{
		"# only a comment":      {},
		"name: no\nonce: no":    {name: "no"},
		"name: 007\npath: 1.10": {name: "007", path: "1.10"},
		"name: !!str null":      {name: "null"},
		"name: it’s":            {name: "it’s"},
		"name: 👩\u200d🎨":        {name: "👩\u200d🎨"},
		"name: 'a\u00a0b'":      {name: "a\u00a0b"},
	} {
		if got, err := read(t, text); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestASlipIsNamedWithItsLineAndFix(t *testing.T) {
	for line, want := range map[string]string{
		"name: “hunter2”":           `"name" starts with the typographic quote “: use ' or "`,
		"name: hunter2\u00a0":       `"name" has the invisible character U+00A0: remove it`,
		"name: \u200bhunter2":       `"name" has the invisible character U+200B: remove it`,
		"name: !secret hunter2":     `"name" starts with !, which makes it a YAML tag: put it in single quotes`,
		`name: "C:\temp\box"`:       `"name" has '\t': between double quotes`,
		`name: "C:\Program Files"`:  "put a Windows path in single quotes",
		`name: "C:\Users\hunter2"`:  "put a Windows path in single quotes",
		`name: "C:\certs"`:          "put a Windows path in single quotes",
		`name: "hunter2`:            "a quote is not closed",
		"name:hunter2":              "with a space after the colon",
		"name:\u00a0hunter2":        "U+00A0: use a plain space",
		"\tname: hunter2":           "indented with a tab: use spaces",
		"name: a\r\n  path:hunter2": `"name" runs into another setting`,
		"name: *hunter2":            "starts with * in single quotes",
		"name: !!hunter2":           "makes it a YAML tag",
		"name: @hunter2":            "put such a value in single quotes",
		"name: #hunter2":            `"name" must have a single value, but has none`,
		"name=u:hunter2@host: x":    "with a space after the colon",
	} {
		_, err := read(t, "once: true\r\n"+line+"\r\npath: p\r\n")
		if err == nil || !strings.Contains(err.Error(), "c.yaml, line 2: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want line 2, no secret, and %q", line, err, want)
		}
	}
}

func TestAPieceOfAValueIsNotShownAsAName(t *testing.T) {
	for _, text := range []string{"{name:amqp://app:hunter2@host}", "{name: ab,hunter2}"} {
		_, err := read(t, text)
		if err == nil || !strings.Contains(err.Error(), `line 1: expected "name: value"`) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAnotherEncodingIsRefused(t *testing.T) {
	for name, text := range map[string]string{
		"Windows-1252":                  "name: z\xfcrich\n",
		"Windows-1252 after a mark":     "\ufeffname: z\xfcrich\n",
		"UTF-16 appended by PowerShell": "once: true\nn\x00:\x00 \x00a\x00",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), "save the whole file as UTF-8") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
