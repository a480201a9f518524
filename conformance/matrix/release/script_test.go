//go:build unix

package release_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// later is a version after any that the project will have.
const later = "v1.999.0"

func TestAReleaseSetsTheVersionAndTagsOneCommit(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.wantSiblingsAt(t, s.version(t))
	published, err := release.Published(t.Context(), s.clone)
	suite.Check(t, err)

	for _, version := range []string{later + "-rc.9", later + "-rc.10", later} {
		s.release(t, version)
		s.wantSiblingsAt(t, version)
		var want []string
		for _, module := range published {
			want = append(want, module+"/"+version)
		}
		slices.Sort(want)
		if got := strings.Fields(s.git(t, "tag", "--points-at", "HEAD")); !slices.Equal(got, want) {
			t.Errorf("HEAD has the tags %v, want %v", got, want)
		}
	}
	if left := s.git(t, "status", "--porcelain"); left != "" {
		t.Errorf("it didn't commit:\n%s", left)
	}
	if remote := s.git(t, "ls-remote", "origin"); strings.Contains(remote, "refs/tags") || strings.Contains(remote, s.git(t, "rev-parse", "HEAD")) {
		t.Errorf("it pushed:\n%s", remote)
	}

	for _, module := range published {
		var fetched struct{ Dir string }
		suite.Check(t, json.Unmarshal([]byte(s.run(t, t.TempDir(), "go", "mod", "download", "-json", release.Prefix+module+"@"+later)), &fetched))
		if licence, err := os.ReadFile(filepath.Join(fetched.Dir, "LICENSE")); string(licence) != s.read(t, "LICENSE") {
			t.Errorf("%s lacks the licence (%v)", module, err)
		}
	}
}

func TestARefusedReleaseChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	state := func() string {
		return s.git(t, "show-ref", "--head") + s.git(t, "status", "--porcelain") + s.git(t, "diff", "HEAD")
	}
	refused := func(want string, args ...string) {
		t.Helper()
		before := state()
		out, err := s.command(t, s.clone, "scripts/release.sh", args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%q: got %v, %q, want a failure with %q", args, err, out, want)
		}
		if after := state(); after != before {
			t.Fatalf("%q changed\n%s\nto\n%s", args, before, after)
		}
	}

	refused("usage")
	refused("usage", later, later)
	for _, bad := range []string{"", "1.999.0", "v1.999", "v1.0999.0", later + "+build", later + "-rc.01", later + " ", "--help"} {
		refused("must be like v1.2.3", bad)
	}
	refused("end in /v2", "v2.0.0")
	refused("end in /v10", "v10.0.0")
	refused("older than", "v0.0.9")

	for _, file := range []string{"README.md", "core/new.go"} {
		suite.Check(t, os.WriteFile(filepath.Join(s.clone, file), []byte("changed\n"), 0o600))
		refused(file, later)
		s.git(t, "add", file)
		refused(file, later)
		s.git(t, "commit", "--message", "Change "+file)
	}

	s.git(t, "tag", "transports/webhook/"+later)
	refused("transports/webhook/"+later, later)
	s.git(t, "tag", "--delete", "transports/webhook/"+later)

	s.release(t, later)
	refused("these tags exist", later)
	refused("older than", later+"-rc.1")
}
