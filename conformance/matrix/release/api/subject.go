package main

import (
	"path"
	"regexp"
	"strings"
)

// declaration is a line of a package's snapshot, taken apart.
type declaration struct {
	// name is empty in the package's own line, and member unless the line is of a field or a method.
	pkg, name, member string
	// types is the rest of the line, such as a signature.
	types string
}

var goLine = regexp.MustCompile(`^(?:const|var|func|type) (\w+)(?: (?:field|method) (\w+))?(.*)`)

// parseDeclaration reports false for a command or a route.
func parseDeclaration(file, line string) (d declaration, isGo bool) {
	if file == commandFile || file == routesFile {
		return d, false
	}
	d.pkg = strings.TrimSuffix(path.Base(file), ".txt")
	if found := goLine.FindStringSubmatch(line); found != nil {
		d.name, d.member, d.types = found[1], found[2], found[3]
	}
	return d, true
}

// subjectOf returns what a changelog calls the subject of a promise, such as "admin.Config.Logger",
// "--once", "outfuse relay" or "GET /api/dead", and what it calls the things that this is part of.
func subjectOf(file, line string) (name string, partOf []string) {
	d, isGo := parseDeclaration(file, line)
	switch {
	case file == routesFile:
		return strings.Join(strings.Fields(line)[:2], " "), nil
	case !isGo:
		command, rest, isFlag := strings.Cut(line, " --")
		if flag, _, _ := strings.Cut(rest, " "); isFlag {
			return "--" + flag, []string{command}
		}
		command, _, _ = strings.Cut(command, " is also ")
		return command, nil
	case d.name == "":
		return d.pkg, nil
	case d.member == "":
		return d.pkg + "." + d.name, []string{d.pkg}
	default:
		return d.pkg + "." + d.name + "." + d.member, []string{d.pkg, d.pkg + "." + d.name}
	}
}
