package transports

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/outfuse/outfuse/cmd/outfuse/internal/smallfile"
)

// TLSFiles are the paths of PEM files.
type TLSFiles struct {
	// CA has authorities to trust beside the system's.
	CA string
	// Cert and Key are a client certificate.
	Cert, Key string
}

// load returns nil if no file is given.
func (f TLSFiles) load() (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil
	}
	cfg := new(tls.Config)
	if f.CA != "" {
		var err error
		if cfg.RootCAs, err = loadAuthorities(f.CA); err != nil {
			return nil, &SettingError{Setting: "ca-file", Err: err}
		}
	}
	switch {
	case f.Cert != "" && f.Key == "":
		return nil, &SettingError{Setting: "cert-file", Err: errors.New("needs key-file too")}
	case f.Cert == "" && f.Key != "":
		return nil, &SettingError{Setting: "key-file", Err: errors.New("needs cert-file too")}
	case f.Cert != "":
		pair, err := loadPair(f.Cert, f.Key)
		if err != nil {
			return nil, &SettingError{Setting: "cert-file", Err: err}
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	return cfg, nil
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	pem, readErr := readPEM(path)
	pool, systemErr := x509.SystemCertPool()
	if err := errors.Join(readErr, systemErr); err != nil {
		return nil, err
	}
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return pool, nil
}

func loadPair(certPath, keyPath string) (tls.Certificate, error) {
	cert, certErr := readPEM(certPath)
	key, keyErr := readPEM(keyPath)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// readPEM drops the byte order marks between joined files, each of which would hide the block after it.
func readPEM(path string) ([]byte, error) {
	text, err := smallfile.Read(path)
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil), err
}
