package suite

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/outfuse/outfuse/core/consumer"
	"github.com/outfuse/outfuse/core/memory"
	"github.com/outfuse/outfuse/core/outbox"
)

// App is an application that keeps a ledger in the same database as its inbox.
type App[Tx any] struct {
	Store outbox.Store
	Inbox outbox.Inbox[Tx]
	// Add adds a message to the store's outbox.
	Add func(ctx context.Context, tx Tx, m outbox.Message) error
	// Write adds a line to the ledger. The transaction fails if that line is there already.
	Write func(ctx context.Context, tx Tx, line string) error
	// Ledger returns the lines that have committed.
	Ledger func() []string
}

const (
	// victimVariable gives a child process its database, and tells it that it is to be killed.
	victimVariable = "OUTFUSE_TEST_INBOX_VICTIM"
	victimReady    = "in mid-handler"
)

// Inbox checks that an application's own writes happen once. newDatabase returns the address of
// one that is migrated and has an empty ledger. open is also called in a child process, which runs
// the calling test again: start no server before this call.
func Inbox[Tx any](t *testing.T, newDatabase func(*testing.T) string, open func(t *testing.T, address string) App[Tx]) {
	t.Helper()
	if address := os.Getenv(victimVariable); address != "" {
		consume(t, []App[Tx]{open(t, address)}, App[Tx].chargeAndHang, "killed")
		return
	}
	address := newDatabase(t)
	app := open(t, address)
	victim := victimCommand(t, address)

	t.Run("DuplicatesAtOnce", func(t *testing.T) {
		ids := []string{"a", "b", "c"}
		consume(t, []App[Tx]{app, open(t, address)}, App[Tx].charge, slices.Repeat(ids, 3)...)
		app.wantChargedOnce(t, ids...)
	})
	t.Run("KilledInMidHandler", func(t *testing.T) {
		killInMidHandler(t, victim)
		consume(t, []App[Tx]{app}, App[Tx].charge, "killed", "killed")
		app.wantChargedOnce(t, "killed")
	})
	t.Run("AHandlersOwnDuplicateKeyIsAnError", func(t *testing.T) {
		clash := func(ctx context.Context, tx Tx) error { return app.Write(ctx, tx, "taken") }
		WantOnce(t, app.Inbox, "first", clash)
		if committed, err := app.Inbox.Once(t.Context(), Entry("second"), clash); committed || err == nil {
			t.Errorf("got %t and error %v, want an error", committed, err)
		}
		WantOnce(t, app.Inbox, "second", Nothing)
	})
}

// ExpiryWaitsForNoHandler expires entries from inside a handler whose own entry is next in the
// index of expiry. If that waited for the handler, it would never end.
func ExpiryWaitsForNoHandler[Tx any](t *testing.T, inbox outbox.Inbox[Tx]) {
	t.Helper()
	WantOnce(t, inbox, "old", Nothing)
	WantOnce(t, inbox, "open", func(context.Context, Tx) error {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		forgotten, err := inbox.ExpireInbox(ctx, outbox.ExpireRequest{By: time.Now().Add(2 * time.Hour), Limit: 10})
		if forgotten != 1 {
			t.Errorf("it forgot %d entries, want 1", forgotten)
		}
		return err
	})
}

// Entry returns an entry that doesn't expire during a test.
func Entry(id string) outbox.InboxEntry {
	return outbox.InboxEntry{Subscription: "billing", ID: id, Expires: time.Now().Add(time.Hour)}
}

// Nothing is an effect that does nothing.
func Nothing[Tx any](context.Context, Tx) error { return nil }

// WantOnce wants an id to be new to the inbox, and its effect to commit.
func WantOnce[Tx any](t *testing.T, inbox outbox.Inbox[Tx], id string, effect func(context.Context, Tx) error) {
	t.Helper()
	if committed, err := inbox.Once(t.Context(), Entry(id), effect); !committed || err != nil {
		t.Errorf("handling %q: got %t and error %v, want a commit", id, committed, err)
	}
}

// charge writes a line that differs on each run, so that only the inbox can prevent a second.
func (a App[Tx]) charge(ctx context.Context, tx Tx, m outbox.Message) error {
	line := m.ID + "/" + rand.Text()
	if err := a.Write(ctx, tx, line); err != nil {
		return err
	}
	return a.Add(ctx, tx, outbox.Message{Topic: "receipts", Body: []byte(line)})
}

// wantChargedOnce wants one line for each id, and as receipts those very lines.
func (a App[Tx]) wantChargedOnce(t *testing.T, ids ...string) {
	t.Helper()
	var lines, charged, receipts []string
	for _, line := range slices.Sorted(slices.Values(a.Ledger())) {
		if id, _, _ := strings.Cut(line, "/"); slices.Contains(ids, id) {
			lines, charged = append(lines, line), append(charged, id)
		}
	}
	var broker memory.Broker
	Drain(t, a.Store, &broker)
	for _, m := range broker.Messages("receipts") {
		receipts = append(receipts, string(m.Body))
	}
	if slices.Sort(receipts); !slices.Equal(charged, ids) || !slices.Equal(receipts, lines) {
		t.Errorf("for %q the ledger has %q, and the outbox had %q", ids, lines, receipts)
	}
}

// consume runs a consumer in each app, until all have handled a message for each id.
func consume[Tx any](t *testing.T, apps []App[Tx], handle func(App[Tx], context.Context, Tx, outbox.Message) error, ids ...string) {
	t.Helper()
	var broker memory.Broker
	for _, id := range ids {
		broker.Publish(t.Context(), outbox.Batch{Topic: "orders", Entries: []outbox.Entry{{Message: outbox.Message{Topic: "orders", ID: id}}}})
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()

	consumers := make([]*consumer.Consumer, len(apps))
	for i, a := range apps {
		once := consumer.Once(a.Inbox, func(ctx context.Context, tx Tx, m outbox.Message) error { return handle(a, ctx, tx, m) })
		c, err := consumer.New(a.Store, broker.Source("orders", strconv.Itoa(i)), consumer.Config{
			Name: "billing", Handlers: []consumer.Handler{{Handle: once}},
			Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		})
		Check(t, err)
		consumers[i] = c
		running.Go(func() {
			if err := c.Run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	for _, c := range consumers {
		Eventually(t, "each message is handled", func() bool { return int(c.Stats().Handled) == len(ids) })
	}
}

// chargeAndHang is the child's handler.
func (a App[Tx]) chargeAndHang(ctx context.Context, tx Tx, m outbox.Message) error {
	if err := a.charge(ctx, tx, m); err != nil {
		return err
	}
	fmt.Println(victimReady)
	_, _ = io.Copy(io.Discard, os.Stdin) // which ends only if the parent has died
	os.Exit(1)
	return nil
}

// victimCommand runs t, and no other test, in a child process.
func victimCommand(t *testing.T, address string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	Check(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), victimVariable+"="+address, "AWS_EC2_METADATA_DISABLED=true")
	cmd.Stderr = os.Stderr
	return cmd
}

func killInMidHandler(t *testing.T, victim *exec.Cmd) {
	t.Helper()
	_, err := victim.StdinPipe()
	Check(t, err)
	stdout, err := victim.StdoutPipe()
	Check(t, err)
	Check(t, victim.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if lines.Text() == victimReady {
			Check(t, victim.Process.Kill())
			break
		}
		t.Log(lines.Text())
	}
	if err := victim.Wait(); err == nil || victim.ProcessState.Exited() {
		t.Fatalf("the child ended by itself, with error %v", err)
	}
}
