package settings

import (
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

const (
	backslashAdvice = `between double quotes \ starts an escape, so put a Windows path in single quotes`
	colonAdvice     = `expected "name: value", with a space after the colon`
)

// explain adds the fix for the common slips, and names their own line: the parser often stumbles on a later one.
func (f *file) explain(syntax *yaml.LoadError, content []byte) error {
	line, problem := syntax.Mark.Line, syntax.Message
	lines := strings.Split(string(content), "\n")
	switch {
	case syntax.Stage == yaml.ReaderStage:
		return fmt.Errorf("%s: not valid YAML: %s: save the whole file as UTF-8 text", f.path, problem)
	case strings.Contains(problem, "unknown anchor"): // the parser would quote it, and it may be a secret
		problem = "* refers to no anchor: put a value that starts with * in single quotes"
	case strings.Contains(problem, "cannot start any token"):
		problem = "nothing can start with @, % or `: put such a value in single quotes, and remove a Markdown fence"
	case strings.Contains(problem, "escape") || strings.Contains(problem, "hexadecimal"):
		problem += ": " + backslashAdvice
	case strings.Contains(syntax.ContextMsg, "quoted scalar"):
		line, problem = syntax.ContextMark.Line, "a quote is not closed"
	case strings.Contains(syntax.ContextMsg, "simple key"):
		line, problem = syntax.ContextMark.Line, colonAdvice
	}
	for n := min(line, len(lines)); n >= max(line-1, 1); n-- {
		if fault := spacingFault(lines[n-1]); fault != "" {
			line, problem = n, fault
			break
		}
	}
	return fmt.Errorf("%s: not valid YAML: %s", f.at(line), problem)
}

// spacingFault describes what only looks like a space in a line's indentation or after its name.
func spacingFault(line string) string {
	text := strings.TrimLeftFunc(line, unicode.IsSpace)
	if text == "" || text[0] == '#' {
		return ""
	}
	indentation := line[:len(line)-len(text)]
	if strings.Contains(indentation, "\t") {
		return "it is indented with a tab: use spaces"
	}
	_, afterName, _ := strings.Cut(text, ":")
	if r, found := first(fmt.Sprintf("%s%.1s", indentation, strings.TrimSuffix(afterName, "\r")), isInvisible); found {
		return fmt.Sprintf("it has the invisible character %U: use a plain space", r)
	}
	return ""
}
