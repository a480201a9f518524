package console

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `directory`")

// browser is a headless Chromium. Its test fails on any exception, breach of the content policy or
// request to another host.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, url string) *browser {
	program := servers.Chromium(t)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program.Path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("no-sandbox", program.NoSandbox), chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, end := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ = chromedp.NewContext(ctx)
	messages, watched := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(watched)
		for m, err := range messages {
			if err == nil && m.Source != "network" && m.Type != "debug" {
				t.Errorf("the browser says: %s", m)
			}
		}
	}()
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx) // asks it to leave, and end insists
		end()
		<-watched
	})
	suite.Check(t, chromedp.Listen(ctx, func(event any) {
		if e, ok := event.(*network.EventRequestWillBeSent); ok && !strings.HasPrefix(e.Request.URL, "http://127.0.0.1:") {
			t.Errorf("the browser asks for %s", e.Request.URL)
		}
	}))
	b := &browser{t: t, ctx: ctx}
	b.resize(1200, 800)
	b.do(chromedp.Navigate(url))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	suite.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// evaluate runs an expression, in which each %s stands for one of the strings.
func evaluate[T any](b *browser, expression string, texts ...string) T {
	b.t.Helper()
	for _, text := range texts {
		quoted, err := json.Marshal(text)
		suite.Check(b.t, err)
		expression = strings.Replace(expression, "%s", string(quoted), 1)
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	suite.Check(b.t, err)
	return value
}

const findVisible = `[...document.querySelectorAll(%s)].filter((e) => e.checkVisibility())`

// text returns what is shown of the first match.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, findVisible+`[0]?.innerText ?? ""`, selector)
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, findVisible+`.length`, selector)
}

// await waits until the first match shows each of the texts.
func (b *browser) await(selector string, texts ...string) {
	b.t.Helper()
	var shown string
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s shows %q", selector, shown)
		}
	}()
	for _, text := range texts {
		suite.Eventually(b.t, fmt.Sprintf("%s shows %q", selector, text), func() bool {
			shown = b.text(selector)
			return strings.Contains(shown, text)
		})
	}
}

func (b *browser) awaitCount(selector string, n int) {
	b.t.Helper()
	suite.Eventually(b.t, fmt.Sprintf("there are %d of %s", n, selector), func() bool { return b.count(selector) == n })
}

// click waits until a person could reach the first match. It looks and clicks in one step, since
// the page is live, and its rows can move between two.
func (b *browser) click(selector string) {
	b.t.Helper()
	suite.Eventually(b.t, selector+" can be clicked", func() bool {
		return evaluate[bool](b, `((e) => {
			if (!e || e.disabled) return false;
			e.scrollIntoView({block: "center"});
			const r = e.getBoundingClientRect();
			if (!e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2))) return false;
			e.focus();
			e.click();
			return true;
		})(`+findVisible+`[0])`, selector)
	})
}

// tap touches the first match with a finger, so that focus and events go as they do on a phone.
func (b *browser) tap(selector string) {
	b.t.Helper()
	b.do(chromedp.Tap(selector))
}

func (b *browser) becomePhone() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(360, 800, chromedp.EmulateMobile, chromedp.EmulateTouch))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// search uses the shortcut. The driver types its slash even though the page has cancelled the key.
func (b *browser) search(text string) {
	b.t.Helper()
	b.press("/" + kb.Backspace + text)
}

// tabTo moves the focus with the keyboard alone.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for range 50 {
		if b.press(kb.Tab); b.focused(selector) {
			return
		}
	}
	b.t.Fatalf("the keyboard can't reach %s", selector)
}

func (b *browser) focused(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, `document.activeElement.matches(%s)`, selector)
}

// answer waits for a question, and types a reply.
func (b *browser) answer(question, reply string) {
	b.t.Helper()
	b.await("#question", question)
	b.press(reply + kb.Enter)
}

func (b *browser) resize(width, height int64) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(2)))
}

func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	suite.Check(b.t, err)
}

// inspect checks that the page fits a desktop and a phone, in both themes, and saves its pictures if asked to.
func (b *browser) inspect(name string) {
	b.t.Helper()
	for _, view := range []struct {
		scheme, background string
		width, height      int64
	}{
		{"dark", "rgb(14, 17, 23)", 360, 1100},
		{"light", "rgb(245, 246, 248)", 360, 1100},
		{"dark", "rgb(14, 17, 23)", 1200, 900},
		{"light", "rgb(245, 246, 248)", 1200, 900},
	} {
		b.resize(view.width, view.height)
		b.prefer(view.scheme)
		if got := evaluate[string](b, `getComputedStyle(document.body).backgroundColor`); got != view.background {
			b.t.Errorf("the %s background is %s", view.scheme, got)
		}
		if wide := evaluate[[]string](b, findVisible+`.filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML)`, "body *"); len(wide) > 0 {
			b.t.Errorf("at %d pixels, %s doesn't fit: %.300s", view.width, name, wide[0])
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
			suite.Check(b.t, err)
			suite.Check(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, view.width, view.scheme)), picture, 0o644))
		}
	}
}
