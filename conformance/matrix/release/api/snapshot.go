package main

import (
	"errors"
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

// without returns the lines that other lacks, each after the name of its file.
func (s snapshot) without(other snapshot) (missing []string) {
	for path, promises := range s {
		for _, promise := range promises {
			if !slices.Contains(other[path], promise) {
				missing = append(missing, path+": "+promise)
			}
		}
	}
	slices.Sort(missing)
	return missing
}

// keptBy fails if a promise is gone from now, or has changed.
func (s snapshot) keptBy(now snapshot) error {
	if broken := s.without(now); len(broken) > 0 {
		return fmt.Errorf("incompatible changes, which only `make api FORCE=1` accepts. These no longer hold:\n%s", strings.Join(broken, "\n"))
	}
	return nil
}

// verify fails on an addition too, which nothing would protect until it is in the snapshot.
func verify(dir string, now snapshot) error {
	promised, err := read(dir)
	if err != nil {
		return err
	}
	if added := now.without(promised); len(added) > 0 {
		err = fmt.Errorf("additions, which `make api` records:\n%s", strings.Join(added, "\n"))
	}
	return errors.Join(promised.keptBy(now), err)
}

func update(dir string, now snapshot, force bool) error {
	promised, err := read(dir)
	if err != nil {
		return err
	}
	if err := promised.keptBy(now); err != nil && !force {
		return err
	}
	for path := range promised {
		if err := os.Remove(filepath.Join(dir, path)); err != nil {
			return err
		}
	}
	for path, promises := range now {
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
