package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

// Browser says how to run Chromium or Chrome.
type Browser struct {
	Path string
	// NoSandbox is set only for root, for whom the browser refuses to start with its sandbox.
	NoSandbox bool
}

// hostBrowser is looked for once, since that takes a start of each candidate.
var hostBrowser = sync.OnceValues(func() (Browser, error) { return findBrowser(os.Geteuid() == 0) })

// Chromium returns a browser for the console's tests.
func Chromium(tb testing.TB) Browser {
	tb.Helper()
	browser, err := hostBrowser()
	kind{name: "Chromium"}.require(tb, err)
	return browser
}

// findBrowser returns the first that starts. Being installed is not enough: Ubuntu 24.04 lets only
// a program with an AppArmor profile set up a sandbox, and GitHub's runners have a profile for their
// google-chrome but not for their chromium.
func findBrowser(isRoot bool) (Browser, error) {
	names := []string{"chromium", "google-chrome", "chromium-browser"}
	if _, err := findProgram(names...); err != nil {
		return Browser{}, err
	}
	var failures []error
	for _, name := range names {
		path, err := findProgram(name)
		if err != nil {
			continue
		}
		browser := Browser{Path: path, NoSandbox: isRoot}
		if err = browser.loadBlankPage(); err == nil {
			return browser, nil
		}
		failures = append(failures, err)
	}
	return Browser{}, fmt.Errorf("no browser starts: %w", errors.Join(failures...))
}

func (b Browser) loadBlankPage() error {
	profile, err := os.MkdirTemp("", "outfuse-browser-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--user-data-dir=" + profile,
		"--disable-background-networking", "--disable-component-update", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
	}
	if b.NoSandbox {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, b.Path, append(args, "--dump-dom", "about:blank")...)
	cmd.WaitDelay = time.Second // a helper process may keep the output open
	if out, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s: %w: %.1000s", b.Path, err, out)
	}
	return nil
}
