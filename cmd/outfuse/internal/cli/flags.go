package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/outfuse/outfuse/core/outbox"
)

// checked is a flag that refuses a bad value as it is set, so that the error can say where that
// came from. The errors of parse start with "must".
type checked[T any] struct {
	target *T
	kind   string
	text   string
	parse  func(string) (T, error)
}

func (c *checked[T]) Set(text string) (err error) {
	*c.target, err = c.parse(text)
	c.text = text
	return err
}

func (c *checked[T]) String() string { return c.text }

func (c *checked[T]) Type() string { return c.kind }

// duration takes what target holds as its default. Zero stands for none, and can then be given too.
func duration(target *time.Duration) pflag.Value {
	fallback, optional := target.String(), *target == 0
	if optional {
		fallback = ""
	}
	return &checked[time.Duration]{target, "DURATION", fallback, func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, errors.New("must be a duration with its unit, such as 500ms, 30s or 24h")
		}
		if d < time.Millisecond && (d != 0 || !optional) {
			return 0, errors.New("must be at least 1ms")
		}
		return d, nil
	}}
}

// count takes what target holds as its default, where zero stands for none.
func count(target *int) pflag.Value {
	return &checked[int]{target, "N", strconv.Itoa(*target), func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > 1_000_000_000 {
			return 0, errors.New("must be a whole number from 1 to 1000000000")
		}
		return n, nil
	}}
}

func memory(target *int) pflag.Value {
	return &checked[int]{target, "SIZE", "", func(text string) (int, error) {
		n, err := humanize.ParseBytes(text)
		if err != nil || n < 64<<20 || n > math.MaxInt {
			return 0, errors.New("must be a size of at least 64MiB, such as 256MiB or 1GB")
		}
		return int(n), nil
	}}
}

func rate(target *float64) pflag.Value {
	return &checked[float64]{target, "N", "", func(text string) (float64, error) {
		r, err := strconv.ParseFloat(text, 64)
		if err != nil || r < 0.001 || math.IsNaN(r) || math.IsInf(r, 0) {
			return 0, errors.New("must be a number of messages per second, at least 0.001")
		}
		return r, nil
	}}
}

func name(target *string) pflag.Value {
	return &checked[string]{target, "NAME", "", func(text string) (string, error) { return text, checkName(text) }}
}

// checkName refuses the empty name too, so that an unset shell variable never widens a selection.
func checkName(text string) error {
	if (outbox.Message{Topic: text}).Validate() != nil {
		return fmt.Errorf("must be 1 to %d bytes of UTF-8 text", outbox.MaxNameBytes)
	}
	return nil
}

// hosts refuses what would never match a request's Host.
func hosts(target *[]string) pflag.Value {
	return &checked[[]string]{target, listKind, "", func(text string) (list []string, _ error) {
		for host := range strings.SplitSeq(text, ",") {
			if host = strings.TrimSpace(host); host == "" || strings.ContainsAny(host, ":/*@ ") {
				return nil, errors.New("must be host names with commas, with no scheme, port or wildcard")
			}
			list = append(list, host)
		}
		return list, nil
	}}
}

func since(target *time.Time) pflag.Value {
	return &checked[time.Time]{target, "WHEN", "", func(text string) (time.Time, error) {
		if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
			return time.Now().Add(-ago), nil
		}
		t, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return t, errors.New("must be a duration such as 2h, or an RFC 3339 time such as 2030-01-31T09:00:00Z")
		}
		return t, nil
	}}
}

func shelfStates() []outbox.State {
	return []outbox.State{outbox.Dead, outbox.Quarantined, outbox.Waiting, outbox.Scheduled, outbox.Dispatched}
}

func states(target *[]outbox.State) pflag.Value {
	return &checked[[]outbox.State]{target, listKind, "dead,quarantined", func(text string) (list []outbox.State, _ error) {
		for word := range strings.SplitSeq(text, ",") {
			state := outbox.State(strings.TrimSpace(word))
			if !slices.Contains(shelfStates(), state) {
				return nil, fmt.Errorf("must be %s, or several with commas", anyOf(shelfStates()))
			}
			if !slices.Contains(list, state) {
				list = append(list, state)
			}
		}
		return list, nil
	}}
}

// choice takes what target holds as its default.
func choice(target *string, choices ...string) pflag.Value {
	return &checked[string]{target, "WORD", *target, func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(choices, text) {
			return "", errors.New("must be " + anyOf(choices))
		}
		return text, nil
	}}
}

// choiceFlag defines a flag that takes one of the choices, by default the first.
func choiceFlag(cmd *cobra.Command, flags *pflag.FlagSet, target *string, flag string, choices ...string) {
	*target = choices[0]
	flags.Var(choice(target, choices...), flag, anyOf(choices))
	complete(cmd, flag, choices...)
}

// complete tells shells what a flag takes.
func complete[T ~string](cmd *cobra.Command, flag string, choices ...T) {
	// It fails only for a flag that doesn't exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words(choices), cobra.ShellCompDirectiveNoFileComp))
}

func anyOf[T ~string](choices []T) string {
	all, last := words(choices), len(choices)-1
	return strings.Join(all[:last], ", ") + " or " + all[last]
}

func words[T ~string](choices []T) []string {
	all := make([]string, len(choices))
	for i, choice := range choices {
		all[i] = string(choice)
	}
	return all
}
