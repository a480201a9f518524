package transports

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPEMFilesJoinedFromWindowsKeepEveryCertificate(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	save := func(name, kind string, blocks ...[]byte) string {
		var joined strings.Builder
		for _, block := range blocks {
			text := string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: block}))
			joined.WriteString("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
		}
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(joined.String()), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	want, err := x509.SystemCertPool()
	if err != nil {
		t.Fatal(err)
	}
	chain := make([][]byte, 2)
	for i := range chain {
		blank := new(x509.Certificate)
		if chain[i], err = x509.CreateCertificate(rand.Reader, blank, blank, public, private); err != nil {
			t.Fatal(err)
		}
		want.AppendCertsFromPEM(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[i]}))
	}
	key, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}

	bundle := save("bundle.pem", "CERTIFICATE", chain...)
	cfg, err := TLSFiles{CA: bundle, Cert: bundle, Key: save("key.pem", "PRIVATE KEY", key)}.load()
	if err != nil {
		t.Fatal(err)
	}
	if !cfg.RootCAs.Equal(want) {
		t.Error("not every authority is trusted")
	}
	if got := len(cfg.Certificates[0].Certificate); got != len(chain) {
		t.Errorf("the client's chain has %d certificates, want %d", got, len(chain))
	}
}
