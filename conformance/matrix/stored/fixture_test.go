package stored_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

const drawnExtension = ".drawn.json"

// fixture is a pair of files, such as postgres/v1.sql and postgres/v1.drawn.json.
type fixture struct {
	dir, version, extension string
}

func (f fixture) path(extension string) string { return filepath.Join(f.dir, f.version+extension) }

func (k kind) fixture(version string) fixture {
	return fixture{filepath.Join("testdata", k.name), version, k.extension}
}

// eachFixture runs a test for every version that a kind has.
func (k kind) eachFixture(t *testing.T, test func(t *testing.T, dump []byte, want drawn)) {
	paths, err := filepath.Glob(k.fixture("*").path(drawnExtension))
	suite.Check(t, err)
	if len(paths) == 0 {
		t.Errorf("%s has no fixtures", k.name)
	}
	for _, path := range paths {
		f := k.fixture(strings.TrimSuffix(filepath.Base(path), drawnExtension))
		t.Run(k.name+"/"+f.version, func(t *testing.T) {
			t.Parallel()
			dump, want := f.read(t)
			test(t, dump, want)
		})
	}
}

func (f fixture) read(t *testing.T) (dump []byte, d drawn) {
	dump, err := os.ReadFile(f.path(f.extension))
	suite.Check(t, err)
	text, err := os.ReadFile(f.path(drawnExtension))
	suite.Check(t, err)
	suite.Check(t, json.Unmarshal(text, &d))
	return dump, d
}

// write refuses to replace a fixture.
func (f fixture) write(t *testing.T, dump []byte, d drawn) error {
	suite.Check(t, os.MkdirAll(f.dir, 0o755))
	if err := create(f.path(f.extension), dump); err != nil {
		return err
	}
	return create(f.path(drawnExtension), indented(t, d))
}

func create(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

func indented[T any](t *testing.T, value T) []byte {
	text, err := json.MarshalIndent(value, "", " ")
	suite.Check(t, err)
	return append(text, '\n')
}
