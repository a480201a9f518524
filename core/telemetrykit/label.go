package telemetrykit

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/outfuse/outfuse/core/internal/failure"
	"github.com/outfuse/outfuse/core/outbox"
)

// otherLabel stands for all the names that have no series of their own.
const otherLabel = "(other)"

// Label returns a name as it is or, if it could upset a terminal or a query, or pass for another,
// as a quoted Go string. No two names have the same label.
func Label(name string) string {
	// The dashboard's queries hold names between backticks, where nothing can be escaped.
	awkward := func(r rune) bool { return r == '`' || !strconv.IsGraphic(r) }
	if name == "" || name == otherLabel || name[0] == '"' || !utf8.ValidString(name) || strings.ContainsFunc(name, awkward) {
		return strings.ReplaceAll(strconv.QuoteToGraphic(name), "`", `\x60`)
	}
	return name
}

// OutcomeLabel is one word for an outcome.
func OutcomeLabel(o outbox.Outcome) string {
	switch o {
	case outbox.NotAttempted:
		return "unattempted"
	case outbox.Faulted:
		return "faulted"
	default:
		return o.String()
	}
}

// ErrorText is an error's message as the store would keep it: short, and valid UTF-8.
func ErrorText(err error) string { return failure.Text(failure.Vet(err)) }
