package testsecure

import (
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

// PKCS12 returns the path of a key store that holds a certificate and its key.
func PKCS12(t testing.TB, c Certificate, password string) string {
	t.Helper()
	data, err := pkcs12.Modern.Encode(c.Pair.PrivateKey, c.Pair.Leaf, nil, password)
	must(t, err)
	return File(t, string(data))
}
