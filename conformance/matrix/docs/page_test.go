//go:build unix

package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/internal/suite"
)

const root = "../../.."

// page is a file of the manual. Its blocks are those that no test has taken yet.
type page struct {
	path, text string
	blocks     []block
}

type block struct {
	language, code string
	// given declares what a fragment of Go takes for granted. It is in a comment before the block.
	given string
}

func (b block) isFragment() bool { return b.language == "go" && !strings.HasPrefix(b.code, "package ") }

func fences() *regexp.Regexp {
	return regexp.MustCompile("(?ms)^(?:<!-- given: ([^\n]*) -->\n)?```(\\w*)\n(.*?)^```$")
}

func manual(t *testing.T) (pages []*page) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		suite.Check(t, err)
		for _, path := range paths {
			pages = append(pages, readPage(t, strings.TrimPrefix(path, root+"/")))
		}
	}
	return pages
}

func readPage(t *testing.T, path string) *page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	suite.Check(t, err)
	p := &page{path: path, text: string(text)}
	for _, found := range fences().FindAllStringSubmatch(p.text, -1) {
		p.blocks = append(p.blocks, block{given: found[1], language: found[2], code: found[3]})
	}
	if n := strings.Count(p.text, "```") + strings.Count(p.text, "~~~"); n != 2*len(p.blocks) {
		t.Fatalf("%s has %d fences for %d blocks: start each at the margin", path, n, len(p.blocks))
	}
	return p
}

// take returns the next block in a language, other than a fragment of Go.
func (p *page) take(t *testing.T, language string) string {
	t.Helper()
	i := slices.IndexFunc(p.blocks, func(b block) bool { return b.language == language && !b.isFragment() })
	if i < 0 {
		t.Fatalf("%s has no more blocks of %s", p.path, language)
	}
	code := p.blocks[i].code
	p.blocks = slices.Delete(p.blocks, i, i+1)
	return code
}

// printed is what the page says of its program's output.
func (p *page) printed(t *testing.T) string {
	t.Helper()
	found := regexp.MustCompile("It prints `(.*?)`").FindStringSubmatch(p.text)
	if found == nil {
		t.Fatalf("%s doesn't say what it prints", p.path)
	}
	return found[1] + "\n"
}

func (p *page) prose() string { return fences().ReplaceAllString(p.text, "") }

// sections has the prose under each heading, by the anchor that GitHub gives that.
func (p *page) sections() map[string]string {
	sections := make(map[string]string)
	for _, section := range regexp.MustCompile(`(?m)^#+ `).Split(p.prose(), -1)[1:] {
		heading, body, _ := strings.Cut(section, "\n")
		anchor := strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		if _, taken := sections[anchor]; !taken {
			sections[anchor] = body
		}
	}
	return sections
}

func TestEachLinkLeadsSomewhere(t *testing.T) {
	for _, p := range manual(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(p.prose(), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			path := p.path
			if file != "" {
				path = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(filepath.Join(root, path)); err != nil {
				t.Errorf("%s: %v", p.path, err)
			} else if anchor != "" && readPage(t, path).sections()[anchor] == "" {
				t.Errorf("%s: no heading for %s", p.path, link[1])
			}
		}
	}
}
