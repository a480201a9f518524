package stored_test

import (
	"errors"
	"flag"
	"io/fs"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

func TestFreeze(t *testing.T) {
	version := flag.Lookup(freezeFlag).Value.String()
	if version == "" {
		t.Skip("it adds fixtures, and only with -" + freezeFlag)
	}
	for _, k := range kinds() {
		t.Run(k.name, func(t *testing.T) { freeze(t, k.open(t), k.fixture(version)) })
	}
	t.Run(redisKind().name, func(t *testing.T) { freezeRedis(t, redisKind().fixture(version)) })
}

func freeze(t *testing.T, s site, f fixture) {
	fill(t, s)
	d := inspect(t, s)
	suite.Check(t, f.write(t, s.dump(), d))
}

func TestAFixtureCanBeAddedButNotReplaced(t *testing.T) {
	t.Parallel()
	k := sqliteKind()
	f := fixture{t.TempDir(), "next", k.extension}
	freeze(t, k.open(t), f)
	if err := f.write(t, []byte("other"), drawn{}); !errors.Is(err, fs.ErrExist) {
		t.Errorf("writing it again: got error %v", err)
	}
	dump, want := f.read(t)
	s := k.open(t)
	s.restore(dump)
	same(t, "drawn values", inspect(t, s), want)
}
