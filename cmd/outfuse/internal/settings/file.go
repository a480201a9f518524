package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/smallfile"
)

var (
	variableReference = regexp.MustCompile(`\$\{[^}]*\}?`)
	variableName      = regexp.MustCompile(`^\w+$`)
)

// file is a YAML file being read.
type file struct {
	path     string
	getenv   func(string) string
	known    []string
	settings map[string]setting
	routes   []Route
}

// readFile returns an empty file if there is no path.
func readFile(path string, known []string, getenv func(string) string) (*file, error) {
	f := &file{path: path, getenv: getenv, known: append(known, routesKey), settings: make(map[string]setting)}
	if path == "" {
		return f, nil
	}
	content, err := smallfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", ConfigFlag, err)
	}

	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return f, nil
		}
		if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			return nil, f.explain(syntax, content)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for _, top := range document.Content {
			if err := f.section("", top); err != nil {
				return nil, err
			}
		}
	}
}

func (f *file) section(prefix string, node *yaml.Node) error {
	if isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf(`%s: expected settings of the form "name: value"`, f.at(node.Line))
	}
	for _, pair := range pairsOf(node, make(map[*yaml.Node]bool)) {
		if node.Style&yaml.FlowStyle != 0 && isNull(pair[1]) && pair[1].Value == "" { // it may be the rest of a secret
			return fmt.Errorf("%s: %s, and quotes around a value that has a comma", f.at(pair[0].Line), colonAdvice)
		}
		if err := f.entry(prefix+pair[0].Value, f.at(pair[0].Line), pair[1]); err != nil {
			return err
		}
	}
	return nil
}

// pairsOf returns a mapping's keys and values, and after them those that it merges in with "<<: *anchor".
func pairsOf(mapping *yaml.Node, seen map[*yaml.Node]bool) (pairs [][]*yaml.Node) {
	seen[mapping] = true
	var merged [][]*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if from := pair[1].Alias; pair[0].Value == "<<" && from != nil && from.Kind == yaml.MappingNode && !seen[from] {
			merged = append(merged, pairsOf(from, seen)...)
		} else {
			pairs = append(pairs, pair)
		}
	}
	has := make(map[string]bool, len(pairs))
	for _, pair := range pairs {
		has[pair[0].Value] = true
	}
	for _, pair := range merged {
		if !has[pair[0].Value] {
			pairs, has[pair[0].Value] = append(pairs, pair), true
		}
	}
	return pairs
}

func (f *file) entry(key, at string, value *yaml.Node) error {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	if slices.ContainsFunc(f.known, func(k string) bool { return strings.HasPrefix(k, key+".") }) {
		return f.section(key+".", value)
	}
	switch _, repeated := f.settings[key]; {
	case strings.ContainsAny(key, ":="): // a name has run into its value, which may be a secret
		return fmt.Errorf("%s: %s", at, colonAdvice)
	case !slices.Contains(f.known, key):
		return fmt.Errorf("%s: unknown setting %q%s", at, key, f.hint(key))
	case key == routesKey:
		return f.readRoutes(at, value)
	case repeated:
		return fmt.Errorf("%s: %q is set twice", at, key)
	case isNull(value):
		return fmt.Errorf("%s: %q must have a single value, but has none: give it one, or remove the line", at, key)
	case value.Kind != yaml.ScalarNode:
		return fmt.Errorf("%s: %q must have a single value", at, key)
	}
	// YAML takes an indented line with no space after its colon for more of the value above.
	if value.Style == 0 && slices.ContainsFunc(f.known, func(k string) bool { return strings.Contains(value.Value, " "+k+":") }) {
		return fmt.Errorf("%s: the value of %q runs into another setting: %s", at, key, colonAdvice)
	}
	text, err := textOf(value)
	if err != nil {
		return fmt.Errorf("%s: the value of %q %w", at, key, err)
	}
	f.settings[key] = setting{text: text, from: at}
	return nil
}

// lookup returns the file's value for a flag.
func (f *file) lookup(flag *pflag.Flag) (s setting, found bool, err error) {
	s, found = f.settings[keyOf(flag)]
	if found && flag.Value.Type() == "bool" {
		s.text = asBool(s.text)
	}
	if flag.Annotations[expandAnnotation] != nil {
		s.text = variableReference.ReplaceAllStringFunc(s.text, func(reference string) string {
			name := strings.Trim(reference, "${}")
			value := f.getenv(name)
			if value == "" {
				err = unset(s.from, name)
			}
			return value
		})
	}
	return s, found, err
}

// unset shows no name that a variable can't have, since that may hold a default secret.
func unset(at, name string) error {
	if !variableName.MatchString(name) {
		return fmt.Errorf("%s: a variable must be written as ${NAME}", at)
	}
	return fmt.Errorf("%s: the variable %s is not set", at, name)
}

// hint points to the settings that differ from key only in their level or spelling.
func (f *file) hint(key string) string {
	name := func(key string) string {
		return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(key[strings.LastIndex(key, ".")+1:]))
	}
	similar := slices.DeleteFunc(slices.Clone(f.known), func(k string) bool { return name(k) != name(key) })
	if len(similar) == 0 {
		return ""
	}
	return "; did you mean " + strings.Join(slices.Compact(similar), " or ") + "?"
}

func (f *file) at(line int) string { return fmt.Sprintf("%s, line %d", f.path, line) }

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
