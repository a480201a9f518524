//go:build unix

package chaos

import (
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/Shopify/toxiproxy/v2/toxics"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
)

// root is that of the repository.
const root = "../../../.."

func TestMain(m *testing.M) {
	if url := os.Getenv(readerVariable); url != "" {
		if err := runReader(url); err != nil {
			log.Fatal(err)
		}
		return
	}
	toxics.Register("valve", new(valve))
	servers.Main(m)
}

// long reports whether the long runs are asked for.
func long() bool { return os.Getenv("OUTFUSE_LONG") != "" }

// seed is OUTFUSE_SEED. Without that, short rounds are always the same, and long ones never.
func seed(t *testing.T) uint64 {
	text := os.Getenv("OUTFUSE_SEED")
	switch {
	case text != "":
		seed, err := strconv.ParseUint(text, 10, 64)
		check(t, err)
		return seed
	case long():
		return rand.Uint64N(1e9)
	default:
		return 1
	}
}

// build returns the path of the command, which has the race detector if the tests have it.
func build(t *testing.T, flags ...string) string {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	path := filepath.Join(t.TempDir(), "outfuse")
	args := []string{"build", "-C", root + "/cmd/outfuse", "-buildvcs=false", fmt.Sprint("-race=", race), "-o", path}
	if out, err := exec.CommandContext(t.Context(), "go", append(args, flags...)...).CombinedOutput(); err != nil {
		t.Fatalf("building the command: %v\n%s", err, out)
	}
	return path
}
