package testsecure

import (
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

// PKCS12 returns a key store that holds a certificate and its key.
func PKCS12(t testing.TB, format *pkcs12.Encoder, c Certificate, password string) string {
	t.Helper()
	data, err := format.Encode(c.Pair.PrivateKey, c.Pair.Leaf, nil, password)
	must(t, err)
	return string(data)
}
