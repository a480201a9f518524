package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/display"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/jsonl"
	"github.com/outfuse/outfuse/cmd/outfuse/internal/stores"
)

func (a *app) send(cmd *cobra.Command) {
	cmd.Use = "send [FILE]"
	cmd.Short = "Add messages from JSON Lines"
	cmd.Long = `Add a message for each line of FILE, or of standard input.

A line is a JSON object with a topic and, optionally, key, id, type, content_type,
headers, deliver_at (RFC 3339), and body or body_base64. A body that is a string
is sent as its text, and any other as it is written.

All input is checked first: if a line is bad, nothing is added.`
	cmd.Example = `  echo '{"topic":"orders","key":"42","body":{"total":19}}' | outfuse send
  outfuse send --store postgres://app@localhost/shop backlog.jsonl`
	cmd.Args, cmd.ValidArgsFunction = atMost(1), nil

	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		a.store.Create = true
		return a.withStore(ctx, func(store stores.Store) error {
			if len(args) == 0 || args[0] == "-" {
				return a.sendFrom(ctx, store, "standard input", a.Stdin)
			}
			// Opening a named pipe waits for its writer.
			file, err := interruptible(ctx, func() (*os.File, error) { return os.Open(args[0]) })
			if err != nil {
				return err
			}
			defer file.Close()
			return a.sendFrom(ctx, store, args[0], file)
		})
	})
}

func (a *app) sendFrom(ctx context.Context, store stores.Store, source string, r io.Reader) error {
	var bar *display.Progress
	if !display.Interactive(r) {
		bar = a.progress("Checking", display.UnknownTotal)
	}
	input, err := interruptible(ctx, func() (*jsonl.Input, error) { return jsonl.Check(r, store.Limits(), bar.Set) })
	bar.Close()
	if err != nil {
		return fmt.Errorf("%s: %w; nothing was added", source, err)
	}
	defer input.Close()

	if err := a.checkDespite(ctx, store, harmlessToAdding); err != nil {
		return err
	}
	added, err := a.add(ctx, store, input)
	if err != nil {
		return err
	}
	return a.say("Added %s.", display.Count(added, "message"))
}

// add says in its error where a second run should start.
func (a *app) add(ctx context.Context, store stores.Store, input *jsonl.Input) (added int, _ error) {
	bar := a.progress("Adding", input.Count)
	defer bar.Close()
	// A commit that is cut short may leave its lines in doubt, so it gets a moment to finish.
	commitCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(3*time.Second, cancel) })()
	lastLine := 0
	for batch, err := range input.Batches() {
		if err == nil {
			err = context.Cause(ctx)
		}
		if err == nil {
			err = store.Commit(commitCtx, batch.Messages)
		}
		if err != nil {
			return added, fmt.Errorf("%w; %s", err, committed(lastLine, batch, err))
		}
		added, lastLine = added+len(batch.Messages), batch.LastLine
		bar.Set(added)
	}
	return added, nil
}

func committed(lastLine int, failed jsonl.Batch, err error) string {
	switch inDoubt := errors.Is(err, stores.ErrInDoubt); {
	case inDoubt && lastLine == 0:
		return fmt.Sprintf("lines 1 to %d may have been committed", failed.LastLine)
	case inDoubt:
		return fmt.Sprintf("line %d is the last one committed, unless lines %d to %d were too", lastLine, lastLine+1, failed.LastLine)
	case lastLine == 0:
		return "nothing was added"
	default:
		return fmt.Sprintf("line %d is the last one committed", lastLine)
	}
}
