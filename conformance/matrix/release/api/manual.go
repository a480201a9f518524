package main

import (
	"cmp"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

// manual is the code that users are shown: that of each page for users, and of each example.
type manual []page

// page is what one file shows, in its code blocks and between backticks.
type page struct {
	// words has each word, and each pair with a dot between, such as "sweeper.New".
	words map[string]bool
	// spans has the words that start a span between backticks, such as "Once" in `Once(ctx, tx)`.
	spans map[string]bool
}

// isForUsers leaves out the pages about working on Outfuse itself, and the changelog, which names what is gone.
func isForUsers(file string) bool {
	forContributors := []string{"docs/architecture.md", "docs/releasing.md", "docs/testing.md"}
	inManual := file == "README.md" || strings.HasPrefix(file, "docs/") || strings.HasPrefix(file, "examples/")
	return inManual && !slices.Contains(forContributors, file) && (path.Ext(file) == ".md" || path.Ext(file) == ".go")
}

func readManual(checkout fs.FS) (m manual, _ error) {
	err := fs.WalkDir(checkout, ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || !isForUsers(file) {
			return err
		}
		text, err := fs.ReadFile(checkout, file)
		if path.Ext(file) == ".go" {
			text = slices.Concat([]byte("```go\n"), text, []byte("```"))
		}
		m = append(m, parsePage(string(text)))
		return err
	})
	return m, err
}

var (
	blockOrSpan   = regexp.MustCompile("(?s)```go\n(.*?)```|```.*?```|`([^`]+)`")
	dottedWords   = regexp.MustCompile(`\w+(?:\.\w+)*`)
	renamedImport = regexp.MustCompile(`(\w+) "` + regexp.QuoteMeta(release.Prefix) + `(?:\w+/)*(\w+)"`)
)

func parsePage(text string) page {
	for _, found := range renamedImport.FindAllStringSubmatch(text, -1) {
		text = strings.ReplaceAll(text, found[1]+".", found[2]+".")
	}
	p := page{words: make(map[string]bool), spans: make(map[string]bool)}
	for _, found := range blockOrSpan.FindAllStringSubmatch(strings.ReplaceAll(text, "\r", ""), -1) {
		block, span := found[1], found[2]
		first, _, _ := strings.Cut(dottedWords.FindString(span), ".")
		p.spans[first] = true
		for _, dotted := range dottedWords.FindAllString(block+span, -1) {
			words := strings.Split(dotted, ".")
			for i, word := range words {
				p.words[word] = true
				if i > 0 {
					p.words[words[i-1]+"."+word] = true
				}
			}
		}
	}
	return p
}

// showsName looks for "pkg.Name", or for `Name` on a page that speaks of that package.
func (m manual) showsName(pkg, name string) bool {
	return slices.ContainsFunc(m, func(p page) bool { return p.words[pkg+"."+name] || p.words[pkg] && p.spans[name] })
}

func (m manual) showsWord(word string) bool {
	return slices.ContainsFunc(m, func(p page) bool { return p.words[word] })
}

var (
	typeInLine    = regexp.MustCompile(`(?:([\w/]+)\.)?\b([A-Za-z]\w*)`)
	interfaceLine = regexp.MustCompile(`^type (\w+)(?:\[.*\])? interface\{`)
)

// promised returns the lines of all that the manual shows. Those are:
//   - every command, flag and route, since other tests make sure that each is documented;
//   - each Go name that it shows;
//   - each field and method that it shows, of a type that it shows or that a promised line leads to;
//   - every method of an interface that it shows, since users implement those.
//
// It goes by words and not by types, so it errs toward promising a field with a common name.
func (m manual) promised(all snapshot) snapshot {
	kept := make(snapshot)
	reached := make(map[string]bool) // types, as in "sweeper.Sweeper"
	for grown := true; grown; {
		grown = false
		for file, lines := range all {
			for _, line := range lines {
				d, isGo := parseDeclaration(file, line)
				if slices.Contains(kept[file], line) || isGo && !m.promises(d, all[file], reached) {
					continue
				}
				kept[file], grown = append(kept[file], line), true
				for _, found := range typeInLine.FindAllStringSubmatch(d.types, -1) {
					reached[path.Base(cmp.Or(found[1], d.pkg))+"."+found[2]] = true
				}
			}
		}
	}
	return kept
}

func (m manual) promises(d declaration, ofPackage []string, reached map[string]bool) bool {
	switch {
	case d.name == "":
		return slices.ContainsFunc(m, func(p page) bool { return p.words[d.pkg] })
	case d.member == "":
		return m.showsName(d.pkg, d.name)
	case !m.showsName(d.pkg, d.name):
		return reached[d.pkg+"."+d.name] && m.showsWord(d.member)
	default:
		isInterface := func(line string) bool {
			found := interfaceLine.FindStringSubmatch(line)
			return found != nil && found[1] == d.name
		}
		return m.showsWord(d.member) || slices.ContainsFunc(ofPackage, isInterface)
	}
}
