//go:build browser

package dashboardtest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// A tab fails its test on an uncaught exception, and on a breach of the page's security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium won't start as root otherwise
	}
	ctx, stopClock := context.WithTimeout(context.Background(), 2*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			if err == nil && m.Source != "network" && (m.IsException() || m.Type == "error") {
				t.Errorf("console: %v", m)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		stopClock()
		<-read
	})
	b := tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("SNOWSHED_REQUIRE_SERVERS") != "" {
		t.Fatal("chromium is not on PATH")
	}
	t.Skip("chromium is not on PATH")
	return ""
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// press sends keys to an element, as somebody without a mouse would.
func (b tab) press(selector, keys string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), keys))
}

func (b tab) text(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// await waits until an element shows some text.
func (b tab) await(selector, want string) {
	b.t.Helper()
	shown := fmt.Sprintf("document.querySelector(%q).innerText", selector)
	for deadline := time.Now().Add(30 * time.Second); b.text(fmt.Sprintf("%s.includes(%q)", shown, want)) != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("%s shows %q, want %q", selector, b.text(shown), want)
		}
	}
}
