package main

import (
	"regexp"
	"slices"
	"strings"
)

// unannounced returns the broken promises that no upgrade step names, each with the name that it needs.
func unannounced(broken snapshot, changelog string) (silent []string) {
	steps := upgradeSteps(changelog)
	isNamed := func(name string) bool {
		// The name must be whole: "GET /api/dead" is not in "GET /api/dead/replay".
		return regexp.MustCompile("(?m)(^| )" + regexp.QuoteMeta(name) + `($|[ (=?])`).MatchString(steps)
	}
	// Whoever announces that a package, a type or a command is gone need not list its parts.
	var wholes []string
	for file, lines := range broken {
		for _, line := range lines {
			if name, _ := subjectOf(file, line); isNamed(name) {
				wholes = append(wholes, name)
			}
		}
	}
	for file, lines := range broken {
		for _, line := range lines {
			name, partOf := subjectOf(file, line)
			if !slices.ContainsFunc(append(partOf, name), func(name string) bool { return slices.Contains(wholes, name) }) {
				silent = append(silent, "`"+name+"`: "+line)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(silent)))
}

var (
	// An entry is a paragraph, an item of a list or a row of a table.
	entryStart = regexp.MustCompile(`\n(?:\n|[-*|] |\d+\. )`)
	codeSpan   = regexp.MustCompile("`([^`]+)`")
	saysStep   = regexp.MustCompile(`(?i)\bupgrad(e|ing)\b`)
)

// upgradeSteps returns, one on each line, what is between backticks in the unreleased entries that
// have an upgrade step. Those say "upgrade" themselves, or are under a heading that does.
func upgradeSteps(changelog string) string {
	_, unreleased, _ := strings.Cut("\n"+strings.ReplaceAll(changelog, "\r", ""), "\n## Unreleased")
	unreleased, _, _ = strings.Cut(unreleased, "\n## ")
	var spans []string
	for section := range strings.SplitSeq(unreleased, "\n### ") {
		heading, body, _ := strings.Cut(section, "\n")
		for _, entry := range entryStart.Split(body, -1) {
			if !saysStep.MatchString(heading + " " + entry) {
				continue
			}
			for _, found := range codeSpan.FindAllStringSubmatch(entry, -1) {
				spans = append(spans, strings.Join(strings.Fields(found[1]), " "))
			}
		}
	}
	return strings.Join(spans, "\n")
}
