// Package release knows what is published. Its tests release a copy of the working tree, and install
// from that as a user would.
package release

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Prefix starts the path of each module. The module's directory is the rest.
const Prefix = "github.com/outfuse/outfuse/"

// Published returns the directories of the modules that a release tags. Root is the checkout.
func Published(ctx context.Context, root string) ([]string, error) {
	list := exec.CommandContext(ctx, filepath.Join(root, "scripts", "modules.sh"), "published")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("listing the published modules: %w", err)
	}
	return strings.Fields(string(out)), nil
}
