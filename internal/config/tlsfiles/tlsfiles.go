// Package tlsfiles turns the TLS settings of the configuration into a client's tls.Config that follows
// its files when they are replaced.
package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/config/reread"
)

// Client returns the settings for connections to host, a name or IP address without a port. With nil
// files it trusts the system's roots and has no certificate of its own.
func Client(files *config.TLS, host string) (*tls.Config, error) {
	files = cmp.Or(files, &config.TLS{})
	cfg := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         cmp.Or(files.ServerName, host),
		InsecureSkipVerify: files.InsecureSkipVerify, //nolint:gosec // Only where the user asked for it.
	}
	if files.CertFile != "" || files.KeyFile != "" {
		pair, err := reread.New(func(*tls.Certificate) (*tls.Certificate, error) { return loadPair(files) })
		if err != nil {
			return nil, err
		}
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Get(), nil }
	}
	if files.CAFile != "" && !files.InsecureSkipVerify {
		roots, err := reread.New(func(*x509.CertPool) (*x509.CertPool, error) { return loadRoots(files.CAFile) })
		if err != nil {
			return nil, err
		}
		// RootCAs cannot change once a Config is in use, so verify does the same check in its place.
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(state tls.ConnectionState) error {
			return verify(state.PeerCertificates, cfg.ServerName, roots.Get())
		}
	}
	return cfg, nil
}

// verify relies on crypto/tls to have refused a server that sent no certificate.
func verify(chain []*x509.Certificate, name string, roots *x509.CertPool) error {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(opts)
	if err == nil {
		// Unlike VerifyOptions.DNSName, this does not pass when the name is empty.
		err = chain[0].VerifyHostname(name)
	}
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func loadPair(files *config.TLS) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cert_file %q and key_file %q must be a PEM certificate and its key: %w",
			files.CertFile, files.KeyFile, err)
	}
	return &pair, nil
}

func loadRoots(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path) //nolint:gosec // The path is the user's own setting.
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("ca_file %q holds no certificate; it must be in PEM form", path)
	}
	return roots, nil
}
