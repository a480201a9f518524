package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A snapshot has the lines of each file, by its path with slashes.
type snapshot map[string][]string

func read(dir string) (snapshot, error) {
	s := make(snapshot)
	files := os.DirFS(dir)
	return s, fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".txt") {
			return err
		}
		content, err := fs.ReadFile(files, path)
		s[path] = lines(content)
		return err
	})
}

func lines(text []byte) []string {
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// without returns the lines that other lacks.
func (s snapshot) without(other snapshot) snapshot {
	missing := make(snapshot)
	for path, promises := range s {
		for _, promise := range promises {
			if !slices.Contains(other[path], promise) {
				missing[path] = append(missing[path], promise)
			}
		}
	}
	return missing
}

// String has each line after the name of its file.
func (s snapshot) String() string {
	var all []string
	for path, promises := range s {
		for _, promise := range promises {
			all = append(all, path+": "+promise)
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(all))), "\n")
}

// checkout is what a snapshot is judged against.
type checkout struct {
	// code has all that the code offers, and documented the part of it that the manual shows.
	code, documented snapshot
	changelog        string
}

// next returns what the snapshot should become, or an error if a promise is broken unannounced.
// A promise stays when the manual stops showing it, since programs follow the manual of their day.
func (c checkout) next(promised snapshot) (snapshot, error) {
	broken := promised.without(c.code)
	if silent := unannounced(broken, c.changelog); len(silent) > 0 {
		return nil, fmt.Errorf("incompatible changes to what the manual has shown. Undo each, or name it between backticks in an entry of "+
			"CHANGELOG.md, under \"## Unreleased\", that gives its upgrade step:\n%s", strings.Join(silent, "\n"))
	}
	next := promised.without(broken)
	for path, promises := range c.documented.without(next) {
		next[path] = append(next[path], promises...)
	}
	return next, nil
}

// verify fails on an addition too, which nothing would protect until it is in the snapshot.
func verify(dir string, now checkout) error {
	promised, err := read(dir)
	if err != nil {
		return err
	}
	next, err := now.next(promised)
	if err != nil {
		return err
	}
	if gone := promised.without(next); len(gone) > 0 {
		return fmt.Errorf("announced changes, which `make api` records:\n%s", gone)
	}
	if added := next.without(promised); len(added) > 0 {
		return fmt.Errorf("additions, which `make api` records:\n%s", added)
	}
	return nil
}

func update(dir string, now checkout) error {
	promised, err := read(dir)
	if err != nil {
		return err
	}
	next, err := now.next(promised)
	if err != nil {
		return err
	}
	for path := range promised {
		if err := os.Remove(filepath.Join(dir, path)); err != nil {
			return err
		}
	}
	for path, promises := range next {
		path = filepath.Join(dir, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		text := strings.Join(slices.Compact(slices.Sorted(slices.Values(promises))), "\n") + "\n"
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}
