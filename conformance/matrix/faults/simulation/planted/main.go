// Planted shows that the simulation bites. It plants bugs in core, one at a time and without changing
// any file, and fails unless the simulation catches each. Run it from the root of the repository.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
)

// schedules is how many a bug may survive.
const schedules = 20_000

func main() {
	failed := false
	for _, b := range bugs() {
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

	test := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-cpu=1", "-timeout=20m", "./conformance/matrix/faults/simulation")
	test.Env = append(os.Environ(), "OUTFUSE_SEED=1", fmt.Sprint("OUTFUSE_SCHEDULES=", schedules))
	out, err := test.CombinedOutput()
	if err == nil {
		return "", fmt.Errorf("it survived %d schedules", schedules)
	}
	// A build error, or a failure of another kind, is no catch.
	found := regexp.MustCompile(`(?s)seed (\d+):.*?\s(` + b.shows + `): `).FindSubmatch(out)
	if found == nil {
		return "", fmt.Errorf("want %q, but: %w\n%.2000s", b.shows, err, out)
	}
	return fmt.Sprintf("%s, at seed %s", found[2], found[1]), nil
}
