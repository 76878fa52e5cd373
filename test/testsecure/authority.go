// Package testsecure gives tests what a secured cluster needs: certificates, a kfake that checks
// credentials, and an identity provider.
package testsecure

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Authority is a throw-away CA.
type Authority struct {
	Certificate
	// File holds the CA's certificate.
	File string

	t testing.TB
}

// Certificate is a certificate and its key.
type Certificate struct {
	CertPEM, KeyPEM string
	Pair            tls.Certificate
}

// NewAuthority makes a CA that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	t.Helper()
	return (&Authority{t: t}).Intermediate()
}

// Intermediate makes a CA whose certificate this one signs.
func (a *Authority) Intermediate() *Authority {
	a.t.Helper()
	own := a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "CA " + rand.Text()}, NotAfter: time.Now().Add(1000 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return &Authority{Certificate: own, File: File(a.t, own.CertPEM), t: a.t}
}

// Issue returns a certificate for a client of this name, or for a server on 127.0.0.1.
func (a *Authority) Issue(name string, lifetime time.Duration) Certificate {
	a.t.Helper()
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(lifetime),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// Pool trusts this CA alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Pair.Leaf)
	return pool
}

func (a *Authority) sign(template *x509.Certificate) Certificate {
	a.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(a.t, err)
	template.NotBefore = time.Now().Add(-24 * time.Hour)
	parent, parentKey := a.Pair.Leaf, a.Pair.PrivateKey
	if parent == nil {
		parent, parentKey = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	must(a.t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(a.t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	must(a.t, err)
	return Certificate{string(certPEM), string(keyPEM), pair}
}

// File returns the path of a new file with these contents.
func File(t testing.TB, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Rewrite(t, path, contents)
	return path
}

// Rewrite changes a file in place, so that a reader may see it half written.
func Rewrite(t testing.TB, path, contents string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(contents), 0o600))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
