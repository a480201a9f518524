//go:build unix

package release_test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/release"
)

const platform = runtime.GOOS + "/" + runtime.GOARCH

// The builds take turns, so that the first compiles the dependencies for all. The demos run at once.
func TestAReleaseCanBeInstalled(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	version := s.version(t)
	s.release(t, version)

	t.Run("go get", func(t *testing.T) {
		readme := s.read(t, "README.md")
		dir := t.TempDir()
		s.run(t, dir, "go", "mod", "init", "shop")
		transport := release.Prefix + "transports/rabbitmq"
		s.run(t, dir, "go", "get", release.Prefix+"stores/sqlite", transport)
		// The README's program has a publisher of its own, so a second file links the transport in.
		suite.Check(t, os.WriteFile(filepath.Join(dir, "transport.go"), fmt.Appendf(nil, "package main\n\nimport _ %q\n", transport), 0o600))
		suite.Check(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(first(t, readme, "(?s)```go\n(.*?)```")), 0o600))
		s.run(t, dir, "go", "build")

		binary := filepath.Join(dir, "shop")
		s.wantKnownSums(t, binary, version)
		if got, want := s.run(t, dir, binary), first(t, readme, "It prints\\s+`(.*?)`"); got != want {
			t.Errorf("it printed %q, want %q", got, want)
		}
	})

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		s.run(t, t.TempDir(), "env", "GOBIN="+bin, "go", "install", release.Prefix+"cmd/outfuse@"+version)
		s.wantCommand(t, filepath.Join(bin, "outfuse"), version, "")
	})

	t.Run("make dist", func(t *testing.T) {
		s.run(t, s.clone, "make", "dist", "PLATFORMS="+platform)
		if left := s.git(t, "status", "--porcelain"); left != "" {
			t.Errorf("it changed the checkout:\n%s", left)
		}
		name := "outfuse-" + runtime.GOOS + "-" + runtime.GOARCH
		content := []byte(s.read(t, "dist/"+name))
		want := fmt.Sprintf("%x  LICENSE\n%x  %s\n", sha256.Sum256([]byte(s.read(t, "LICENSE"))), sha256.Sum256(content), name)
		if got := s.read(t, "dist/SHA256SUMS"); got != want {
			t.Errorf("SHA256SUMS is\n%swant\n%s", got, want)
		}

		binary := filepath.Join(t.TempDir(), "outfuse")
		suite.Check(t, os.Rename(filepath.Join(s.clone, "dist", name), binary))
		if runtime.GOOS == "linux" {
			wantStatic(t, binary)
		}
		s.wantCommand(t, binary, version, " commit "+s.git(t, "rev-parse", "HEAD")[:12])
	})
}

// wantCommand lets the next build start before it runs the binary, from an empty folder.
func (s *sandbox) wantCommand(t *testing.T, binary, version, commit string) {
	t.Helper()
	s.wantKnownSums(t, binary, version)
	t.Parallel()
	dir := t.TempDir()
	want := fmt.Sprintf("outfuse version %s%s %s %s", version, commit, s.run(t, dir, "go", "env", "GOVERSION"), platform)
	if got := s.run(t, dir, binary, "version"); got != want {
		t.Errorf("it is %q, want %q", got, want)
	}
	if out := s.run(t, dir, binary, "demo"); !regexp.MustCompile(`ok +All arrived`).MatchString(out) {
		t.Errorf("the demo printed:\n%s", out)
	}
}

// wantKnownSums checks that a binary has our modules at the version, and others only as a go.sum has them.
func (s *sandbox) wantKnownSums(t *testing.T, binary, version string) {
	t.Helper()
	info, err := buildinfo.ReadFile(binary)
	suite.Check(t, err)
	var sums strings.Builder
	for file := range strings.FieldsSeq(s.git(t, "ls-files", "*/go.sum")) {
		sums.WriteString(s.read(t, file))
	}
	for _, dep := range info.Deps {
		known := dep.Version == version
		if !strings.HasPrefix(dep.Path, release.Prefix) {
			known = strings.Contains(sums.String(), dep.Path+" "+dep.Version+" "+dep.Sum+"\n")
		}
		if !known {
			t.Fatalf("%s has an unexpected %+v", binary, *dep)
		}
	}
}

func wantStatic(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	suite.Check(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("it is linked dynamically")
	}
}

func first(t *testing.T, text, pattern string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("nothing matches %q", pattern)
	}
	return found[1]
}
