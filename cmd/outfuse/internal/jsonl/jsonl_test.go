package jsonl_test

import (
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/jsonl"
	"github.com/outfuse/outfuse/core/outbox"
)

func check(t *testing.T, r io.Reader) *jsonl.Input {
	t.Helper()
	in, err := jsonl.Check(r, jsonl.Limits{}, func(int) {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { in.Close() })
	return in
}

func batches(t *testing.T, in *jsonl.Input) (all []jsonl.Batch) {
	t.Helper()
	for batch, err := range in.Batches() {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, batch)
	}
	return all
}

func messages(t *testing.T, text string) (all []outbox.Message) {
	t.Helper()
	for _, batch := range batches(t, check(t, strings.NewReader(text))) {
		all = append(all, batch.Messages...)
	}
	return all
}

func TestEveryFieldIsRead(t *testing.T) {
	got := messages(t, `{"topic":"t","key":"k","id":"i","type":"y","content_type":"c","headers":{"h":"v"},"deliver_at":"2030-01-31T09:00:00Z","body":"b"}`)
	want := []outbox.Message{{
		Topic: "t", Key: "k", ID: "i", Type: "y", ContentType: "c", Headers: map[string]string{"h": "v"},
		DeliverAt: time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC), Body: []byte("b"),
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBodies(t *testing.T) {
	for field, want := range map[string]string{
		`"key":null`:                   "",
		`"body":""`:                    "",
		`"body":"a\n\u00e9\u0000<"`:    "a\né\x00<",
		`"body": { "b":1.50,"a": [] }`: `{ "b":1.50,"a": [] }`,
		`"body":["\u00e9<"]`:           `["\u00e9<"]`,
		`"body":12345678901234567890`:  "12345678901234567890",
		`"body":null`:                  "null",
		`"body_base64":"AP8="`:         "\x00\xff",
	} {
		if got := messages(t, `{"topic":"t",`+field+"}")[0].Body; string(got) != want {
			t.Errorf("%s: got %q, want %q", field, got, want)
		}
	}
}

func TestTheLargestBodyFitsOnALine(t *testing.T) {
	line := `{"topic":"t","body_base64":"` + base64.StdEncoding.EncodeToString(make([]byte, outbox.MaxBodyBytes)) + `"}`
	if in := check(t, strings.NewReader(line)); in.Count != 1 {
		t.Errorf("counted %d messages", in.Count)
	}
}

func TestSavingAFileDifferentlyChangesNothing(t *testing.T) {
	const clean = `{"topic":"a","body":{"n":"é"}}` + "\n" + `{"topic":"b","body":2}` + "\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	want := []outbox.Message{{Topic: "a", Body: []byte(`{"n":"é"}`)}, {Topic: "b", Body: []byte("2")}}
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"blank lines":     "\n" + strings.ReplaceAll(clean, "\n", "\n \t\n"),
		"no last newline": strings.TrimSpace(clean),
		"joined, BOMs":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\ufeff"),
		"joined, UTF-16":  strings.ReplaceAll(utf16, "\n\x00", "\r\x00\n\x00\xff\xfe"),
	} {
		if got := messages(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestTimesAsCommonToolsWriteThem(t *testing.T) {
	want := time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)
	for tool, text := range map[string]string{
		"PowerShell": "2030-01-31T10:00:00.0000000+01:00",
		"strftime":   "2030-01-31T14:30:00+0530",
		"PostgreSQL": "2030-01-31 04:00:00-05",
	} {
		if got := messages(t, `{"topic":"t","deliver_at":"`+text+`"}`)[0].DeliverAt; !got.Equal(want) {
			t.Errorf("%s: got %s", tool, got)
		}
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		`{"topic":"t"`:                          "ends too soon",
		`{"topic":t}`:                           "bad JSON at byte",
		`{"topic":"t"} x`:                       "bad JSON at byte 15",
		`{"topic":"t"}{"topic":"t"}`:            "bad JSON at byte 14",
		`{"topic":"t","topic":"u"}`:             "duplicate",
		`{"topic":"\ud800"}`:                    "surrogate",
		"{\"topic\":\"t\",\"body\":\"\xff\"}":   "not UTF-8",
		`[{"topic":"t"}]`:                       "not a JSON object",
		`null`:                                  "not a JSON object",
		`{}`:                                    "the topic is empty",
		`{"topic":""}`:                          "the topic is empty",
		`{"topic":"t\u0000"}`:                   "the topic is not UTF-8 text without NUL",
		`{"Topic":"t"}`:                         `unknown field "Topic"`,
		`{"topic":"t","key":42}`:                "key must be a string, in double quotes",
		`{"topic":"t","deliver_at":1896080400}`: "deliver_at must be an RFC 3339 time",
		`{"topic":"t","deliver_at":"2030-01-31T09:00:00"}`: "with its zone",
		`{"topic":"t"},`:                                    "must end its line",
		"{\"topic\":\"t\"}\r{}":                             "with LF or CRLF",
		`'{"topic":"t"}'`:                                   `it starts with "'"`,
		`{"topic":"t","headers":[]}`:                        "headers must be an object",
		`{"topic":"t","headers":{"n":1}}`:                   `header "n" must be a string`,
		`{"topic":"t","headers":{"n":null}}`:                `header "n" must be a string`,
		`{"topic":"t","deliver_at":"0001-01-01T00:00:00Z"}`: "outside the years",
		`{"topic":"t","deliver_at":"2030-01-31"}`:           "RFC 3339",
		`{"topic":"t","body":"","body_base64":""}`:          "both body and body_base64",
		`{"topic":"t","body_base64":"not base 64!"}`:        "body_base64 must be",
	} {
		for _, bom := range []string{"", "\ufeff"} {
			_, err := jsonl.Check(strings.NewReader(bom+`{"topic":"t"}`+"\n\n"+line+"\n"), jsonl.Limits{}, func(int) {})
			if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want line 3 and %q", line, err, want)
			}
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	if _, err := jsonl.Check(endless{}, jsonl.Limits{}, func(int) {}); err == nil || !strings.Contains(err.Error(), "line 1: it is over the limit of 32 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAReadErrorIsNotBlamedOnALine(t *testing.T) {
	broken := errors.New("the disk is on fire")
	_, err := jsonl.Check(io.MultiReader(strings.NewReader(`{"topic":`), iotest.ErrReader(broken)), jsonl.Limits{}, func(int) {})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestBatchesAreBoundedInCountAndBytes(t *testing.T) {
	small, large := `{"topic":"t"}`+"\n", `{"topic":"t","body":"`+strings.Repeat("x", 3<<20)+`"}`+"\n"
	var lastLines []int
	for _, batch := range batches(t, check(t, strings.NewReader("\n"+strings.Repeat(small, 1500)+large+large))) {
		lastLines = append(lastLines, batch.LastLine)
	}
	if want := []int{1001, 1502, 1503}; !slices.Equal(lastLines, want) {
		t.Errorf("batches end on lines %v, want %v", lastLines, want)
	}
}

func TestNoCopyIsLeftBehind(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for _, text := range []string{`{"topic":"t"}`, "bad"} {
		if in, err := jsonl.Check(strings.NewReader(text), jsonl.Limits{}, func(int) {}); err == nil {
			in.Close()
		}
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Errorf("%s left %v, %v", text, left, err)
		}
	}
}

func TestOnlyTheCheckedPartOfAFileIsRead(t *testing.T) {
	const skipped, checked, appended = "a header\n", `{"topic":"checked"}` + "\n", `{"topic":"appended"}` + "\n"
	path := filepath.Join(t.TempDir(), "in.jsonl")
	if err := os.WriteFile(path, []byte(skipped+checked), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.Seek(int64(len(skipped)), io.SeekStart); err != nil {
		t.Fatal(err)
	}
	in := check(t, file)
	if _, err := file.WriteString(appended); err != nil {
		t.Fatal(err)
	}
	if got := batches(t, in)[0].Messages; len(got) != 1 || got[0].Topic != "checked" {
		t.Errorf("got %+v", got)
	}
}
