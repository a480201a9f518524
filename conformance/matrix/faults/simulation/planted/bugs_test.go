package main

import "testing"

func TestEveryBugCanStillBePlanted(t *testing.T) {
	for _, b := range bugs() {
		if _, err := b.plant(t.TempDir(), "../../../../.."); err != nil {
			t.Errorf("%s: %v", b.name, err)
		}
	}
}
