package servers

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Scripts stand for the browsers of GitHub's ubuntu-24.04 runner.
func TestABrowserWithNoUsableSandboxIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("OUTFUSE_SERVERS", dir)
	t.Setenv("PATH", dir)
	install := func(name, script string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
		return path
	}
	if _, err := findBrowser(false); !errors.Is(err, errNotFound) {
		t.Errorf("with no browser, got %v", err)
	}

	chromium := install("chromium", `case "$*" in *--no-sandbox*) exit 0;; esac; echo 'No usable sandbox!' >&2; exit 133`)
	if browser, err := findBrowser(false); err == nil || errors.Is(err, errNotFound) || !strings.Contains(err.Error(), "No usable sandbox") {
		t.Errorf("a browser that can't start must fail the tests and say why, but got %+v, %v", browser, err)
	}

	chrome := install("google-chrome", "exit 0")
	for isRoot, want := range map[bool]Browser{false: {Path: chrome}, true: {Path: chromium, NoSandbox: true}} {
		if browser, err := findBrowser(isRoot); browser != want || err != nil {
			t.Errorf("as root %t, got %+v, %v, want %+v", isRoot, browser, err, want)
		}
	}
}
