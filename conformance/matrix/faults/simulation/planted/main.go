// Planted shows that the simulation bites. It plants bugs in core, one at a time and without changing
// any file, and fails unless the simulation catches each. Run it from the root of the repository.
// With arguments, it plants only the bugs whose names contain one of them.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// schedules is how many a bug may survive.
	schedules = 20_000
	// otherFailures is how many of them may fail in another way than the one that it should show as.
	otherFailures = 100
)

func main() {
	failed := false
	for _, b := range bugs() {
		if names := os.Args[1:]; len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(b.name, name) }) {
			continue
		}
		verdict, err := try(b)
		if err != nil {
			verdict, failed = "FAIL: "+err.Error(), true
		}
		fmt.Printf("%-48s %s\n", b.name, verdict)
	}
	if failed {
		os.Exit(1)
	}
}

// try returns how the simulation caught the bug.
func try(b bug) (verdict string, err error) {
	dir, err := os.MkdirTemp("", "planted")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	overlay, err := b.plant(dir, ".")
	if err != nil {
		return "", err
	}

	binary := filepath.Join(dir, "simulation.test")
	build := exec.Command("go", "test", "-c", "-o", binary, "-overlay", overlay, "-vet=off", "./conformance/matrix/faults/simulation")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build: %w\n%s", err, out)
	}

	// A bug can break several promises. A failure of another kind is no catch, so the search goes on after it.
	for seed, others := 1, 0; seed <= schedules; seed, others = seed+1, others+1 {
		test := exec.Command(binary, "-test.run=TestSchedules")
		test.Env = append(os.Environ(), "GOGC=400", fmt.Sprint("OUTFUSE_SEED=", seed), fmt.Sprint("OUTFUSE_SCHEDULES=", schedules-seed+1))
		out, err := test.CombinedOutput()
		if err == nil {
			break
		}
		found := regexp.MustCompile(`seed (\d+):`).FindSubmatch(out)
		if found == nil || others == otherFailures {
			return "", fmt.Errorf("want %q, but: %w\n%.2000s", b.shows, err, out)
		}
		if seed, err = strconv.Atoi(string(found[1])); err != nil {
			return "", err
		}
		if regexp.MustCompile(`\s` + b.shows + `: `).Match(out) {
			return fmt.Sprintf("%s, at seed %d", b.shows, seed), nil
		}
	}
	return "", fmt.Errorf("it survived %d schedules", schedules)
}
