package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// textOf returns a scalar as it was written, so that a name such as 007 or no stays itself. It refuses
// what is valid YAML but can't be what was meant. An error never shows the value, which may be a secret.
func textOf(scalar *yaml.Node) (string, error) {
	text := scalar.Value
	if scalar.Style&yaml.TaggedStyle != 0 && scalar.ShortTag() != "!!str" {
		return "", errors.New("starts with !, which makes it a YAML tag: put it in single quotes, or write ${NAME} for a variable")
	}
	switch scalar.Style &^ yaml.TaggedStyle {
	case yaml.LiteralStyle, yaml.FoldedStyle:
		return strings.TrimRight(text, "\n"), nil
	case yaml.SingleQuotedStyle:
		return text, nil
	case yaml.DoubleQuotedStyle:
		if r, found := first(text, isEscaped); found {
			return "", fmt.Errorf("has %+q: %s", r, backslashAdvice)
		}
		return text, nil
	}
	if strings.IndexAny(text, "“”„‘’") == 0 {
		return "", fmt.Errorf(`starts with the typographic quote %c: use ' or " instead`, []rune(text)[0])
	}
	if r, found := first(text, isInvisible); found {
		return "", fmt.Errorf("has the invisible character %U: remove it, or put the value in single quotes to keep it", r)
	}
	return text, nil
}

// asBool lets a switch be yes, no, on or off. It leaves other text for the flag to judge.
func asBool(text string) string {
	var on bool
	if node := (yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}); node.Decode(&on) != nil {
		return text
	}
	return strconv.FormatBool(on)
}

// isEscaped is true of what a Windows path turns into between double quotes, as with \t, \n or \P.
func isEscaped(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }

// isInvisible is true of what comes along when text is copied from a web page. Joiners belong to words and emoji.
func isInvisible(r rune) bool {
	return r != ' ' && r != '\t' && unicode.In(r, unicode.Z, unicode.Cc, unicode.Cf) && !unicode.Is(unicode.Join_Control, r)
}

func first(text string, match func(rune) bool) (rune, bool) {
	for _, r := range text {
		if match(r) {
			return r, true
		}
	}
	return 0, false
}
