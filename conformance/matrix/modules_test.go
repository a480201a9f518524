// Package matrix_test checks the modules. Its subdirectories run the suites and the fault tests on every backend.
package matrix_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/release"
)

const ours = release.Prefix

// clients has the library that each plugin is there for.
var clients = map[string]string{
	"core":                 "",
	"conformance":          "",
	"stores/postgres":      "github.com/jackc/pgx",
	"stores/mysql":         "github.com/go-sql-driver/mysql",
	"stores/mssql":         "github.com/microsoft/go-mssqldb",
	"stores/sqlite":        "modernc.org/sqlite",
	"stores/mongodb":       "go.mongodb.org/mongo-driver",
	"stores/dynamodb":      "github.com/aws/aws-sdk-go-v2/service/dynamodb",
	"breakers/redis":       "github.com/redis/go-redis",
	"transports/rabbitmq":  "github.com/rabbitmq/amqp091-go",
	"transports/kafka":     "github.com/twmb/franz-go",
	"transports/nats":      "github.com/nats-io/nats.go",
	"transports/aws":       "github.com/aws/aws-sdk-go-v2/service/sqs",
	"transports/webhook":   "",
	"telemetry/prometheus": "github.com/prometheus/client_golang",
	"telemetry/otel":       "go.opentelemetry.io/",
}

func TestAProgramGetsOnlyWhatItsModuleNeeds(t *testing.T) {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	published, err := release.Published(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	for _, module := range published {
		t.Run(module, func(t *testing.T) {
			unwanted := []string{"github.com/testcontainers/", "github.com/moby/", "github.com/docker/", ours + "conformance/matrix", ours + "bench"}
			client, isPlugin := clients[module]
			switch {
			case module == "cmd/outfuse":
				unwanted = append(unwanted, ours+"conformance")
			case !isPlugin:
				t.Fatal("list the module in clients")
			}
			for other, itsClient := range clients {
				if isPlugin && other != module && other != "core" {
					unwanted = append(unwanted, ours+other, cmp.Or(itsClient, ours+other))
				}
			}

			graph := graphOfAProgram(t, root, module, published)
			if !strings.Contains(graph, ours+"core@") || !strings.Contains(graph, client) {
				t.Errorf("the graph lacks what the module needs:\n%s", graph)
			}
			for edge := range strings.Lines(graph) {
				_, required, _ := strings.Cut(edge, " ")
				if slices.ContainsFunc(unwanted, func(prefix string) bool { return strings.HasPrefix(required, prefix) }) {
					t.Errorf("the graph has %s", edge)
				}
			}
		})
	}
}

// graphOfAProgram makes a module outside the workspace that requires one of ours, and nothing else.
func graphOfAProgram(t *testing.T, root, module string, published []string) string {
	t.Helper()
	// Any version does, since each is replaced.
	goMod := fmt.Appendf(nil, "module program\n\ngo 1.26.0\n\nrequire %s v0.1.0\n", ours+module)
	for _, sibling := range published {
		goMod = fmt.Appendf(goMod, "replace %s => %q\n", ours+sibling, filepath.Join(root, sibling))
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), goMod, 0o600); err != nil {
		t.Fatal(err)
	}
	// With the module's own sums, no checksum database need be asked.
	sums, err := os.ReadFile(filepath.Join(root, module, "go.sum"))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(runGo(t, dir, "mod", "graph"))
}

func runGo(t *testing.T, dir string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOWORK=off", "GOFLAGS=-mod=mod"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return out
}
