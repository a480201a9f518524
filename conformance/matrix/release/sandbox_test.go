//go:build unix

package release_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// sandbox is a repository that holds the working tree as one commit, and an environment in which
// Go takes that for the one on GitHub. Its made-up releases reach no proxy and no other module cache.
type sandbox struct {
	clone string
	env   []string
}

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	dir := t.TempDir()
	s := &sandbox{clone: filepath.Join(dir, "clone")}
	// In a git hook, GIT_DIR and its kin would point the release at the real repository.
	s.env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_SSL_") || strings.HasPrefix(v, "OUTFUSE_")
	})

	var user struct{ GOMODCACHE, GOPROXY string }
	suite.Check(t, json.Unmarshal([]byte(s.run(t, dir, "go", "env", "-json", "GOMODCACHE", "GOPROXY")), &user))
	proxies := []string{watchProxy(t), fileURL(filepath.Join(user.GOMODCACHE, "cache", "download")), user.GOPROXY}

	s.env = append(s.env,
		"GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=url."+fileURL(s.clone)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+strings.TrimSuffix(release.Prefix, "/"),
		"GIT_CONFIG_KEY_1=user.name", "GIT_CONFIG_VALUE_1=Test",
		"GIT_CONFIG_KEY_2=user.email", "GIT_CONFIG_VALUE_2=test@example.com",

		"GOWORK=off", "GOTOOLCHAIN=local", "GOPATH="+filepath.Join(dir, "go"), "GOMODCACHE="+filepath.Join(dir, "modules"),
		"GOPROXY="+strings.Join(proxies, ","), "GONOPROXY=github.com/outfuse",
		// In place of the checksum database, wantKnownSums checks each binary before it runs.
		"GOSUMDB=off",
		// As in `make dist`, so that all builds share the compiled dependencies, from one run to the next too.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -gcflags=all=-dwarf=false -ldflags=-s -modcacherw",
		// The compiler then takes more memory and less time.
		"GOGC=400",
	)

	root, err := filepath.Abs("../../..")
	suite.Check(t, err)
	origin := filepath.Join(dir, "origin")
	s.run(t, dir, "git", "init", "--quiet", "--bare", origin)
	s.run(t, root, "git", "--git-dir", origin, "--work-tree", root, "add", "--all")
	s.run(t, root, "git", "--git-dir", origin, "--work-tree", root, "commit", "--quiet", "--message", "The working tree")
	s.run(t, dir, "git", "clone", "--quiet", origin, s.clone)
	return s
}

// watchProxy starts a proxy that has nothing, and is asked first.
func watchProxy(t *testing.T) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "outfuse") {
			t.Errorf("a proxy was asked for %s", r.URL.Path)
			w.WriteHeader(http.StatusForbidden) // which keeps Go from asking the next
			return
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

func (s *sandbox) command(t *testing.T, dir, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, s.env
	return cmd
}

// run returns the standard output of a command that must succeed.
func (s *sandbox) run(t *testing.T, dir, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := s.command(t, dir, name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s *sandbox) git(t *testing.T, args ...string) string {
	t.Helper()
	return s.run(t, s.clone, "git", args...)
}

func (s *sandbox) release(t *testing.T, version string) {
	t.Helper()
	s.run(t, s.clone, "scripts/release.sh", version)
}

func (s *sandbox) read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(s.clone, path))
	suite.Check(t, err)
	return string(content)
}

type goMod struct {
	Require []struct{ Path, Version string }
}

func (s *sandbox) goMod(t *testing.T, module string) (parsed goMod) {
	t.Helper()
	suite.Check(t, json.Unmarshal([]byte(s.run(t, s.clone, "go", "mod", "edit", "-json", module+"/go.mod")), &parsed))
	return parsed
}

// version is that of the last release, or before any, of the first.
func (s *sandbox) version(t *testing.T) string {
	t.Helper()
	for _, required := range s.goMod(t, "cmd/outfuse").Require {
		if required.Path == release.Prefix+"core" {
			return required.Version
		}
	}
	t.Fatal("the command doesn't require core")
	return ""
}

// wantSiblingsAt checks the requirements of every module, published or not.
func (s *sandbox) wantSiblingsAt(t *testing.T, version string) {
	t.Helper()
	for file := range strings.FieldsSeq(s.git(t, "ls-files", "*/go.mod")) {
		for _, required := range s.goMod(t, filepath.Dir(file)).Require {
			if strings.HasPrefix(required.Path, release.Prefix) && required.Version != version {
				t.Errorf("%s requires %s at %s, want %s", file, required.Path, required.Version, version)
			}
		}
	}
}
