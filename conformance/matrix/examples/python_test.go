package examples_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/outfuse/outfuse/conformance/matrix/servers"
	"github.com/outfuse/outfuse/core/outbox"
	"github.com/outfuse/outfuse/core/outboxtest"
)

func TestAWriterInPython(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	writer := exec.CommandContext(t.Context(), servers.Python(t), examples+"/python/writer.py", path, "A", "B", "A")
	box := outboxtest.New(sqliteBackend(t, path).store, outboxtest.Config{})
	log, err := writer.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	wantText(t, string(log), "order A was not placed")

	box.RequireAdded(t, outbox.Message{
		Topic: "orders", Key: "A", Type: "order.placed", ContentType: "application/json", Headers: map[string]string{"origin": "python"},
	})
	wantAll(t, "published", bodies(box.Deliver(t)), `{"id": "A"}`, `{"id": "B"}`)
}
