package javafiles

import (
	"bytes"
	"cmp"
	"crypto/sha1" //nolint:gosec // The format's own digest.
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// As in Java, a store's first bytes decide between JKS and PKCS#12, whatever type it is said to have.
func isJKS(data []byte) bool { return bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}) }

// IsPKCS12 reports whether a store begins as a PKCS#12 file does.
func IsPKCS12(data []byte) bool { return len(data) > 1 && data[0] == 0x30 && data[1] >= 0x80 }

// TrustStore returns the certificates of a JKS, PKCS#12 or PEM trust store, as PEM.
func TrustStore(data []byte, password string) (string, error) {
	var certificates [][]byte
	var err error
	switch {
	case isJKS(data):
		certificates, err = trustedInJKS(data, password)
	case IsPKCS12(data):
		certificates, err = trustedInPKCS12(data, password)
	default:
		return string(data), nil
	}
	if err == nil && len(certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	return encode("CERTIFICATE", certificates...), err
}

func trustedInJKS(data []byte, password string) ([][]byte, error) {
	if end := len(data) - sha1.Size; password == "" && end > 0 {
		// The password guards only a digest at the end, which Java passes over if it has none. The library always
		// checks it, so it gets the digest for the empty password.
		digest := sha1.Sum(slices.Concat([]byte("Mighty Aphrodite"), data[:end])) //nolint:gosec // As above.
		data = slices.Concat(data[:end], digest[:])
	}
	store, err := openJKS(data, password)
	if err != nil {
		return nil, err
	}
	var certificates [][]byte
	for _, alias := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
			certificates = append(certificates, entry.Certificate.Content)
		}
	}
	return certificates, nil
}

func trustedInPKCS12(data []byte, password string) ([][]byte, error) {
	parsed, err := pkcs12.DecodeTrustStore(data, password)
	if err != nil {
		// One file may serve as both stores.
		var withKeyErr error
		if _, _, parsed, withKeyErr = pkcs12.DecodeChain(data, password); withKeyErr != nil {
			return nil, err
		}
	}
	var certificates [][]byte
	for _, certificate := range parsed {
		certificates = append(certificates, certificate.Raw)
	}
	return certificates, nil
}

// KeyStore returns the certificate chain and the key of a JKS, PKCS#12 or PEM key store, as PEM.
func KeyStore(data []byte, password, keyPassword string) (chain, key string, err error) {
	switch {
	case isJKS(data):
		return keyInJKS(data, password, keyPassword)
	case IsPKCS12(data):
		return keyInPKCS12(data, password)
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			chain += string(pem.EncodeToMemory(block))
		} else {
			key += string(pem.EncodeToMemory(block))
		}
	}
	if chain == "" || key == "" {
		err = errors.New("it is not JKS, PKCS#12, or PEM with a key and its certificate")
	}
	return chain, key, err
}

func keyInPKCS12(data []byte, password string) (chain, key string, err error) {
	private, first, rest, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return "", "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return "", "", err
	}
	chain, key = encode("CERTIFICATE", first.Raw), encode("PRIVATE KEY", der)
	for _, certificate := range rest {
		chain += encode("CERTIFICATE", certificate.Raw)
	}
	// The library takes the first certificate for the key's, without looking.
	_, err = tls.X509KeyPair([]byte(chain), []byte(key))
	return chain, key, err
}

func keyInJKS(data []byte, password, keyPassword string) (chain, key string, err error) {
	store, err := openJKS(data, password)
	if err != nil {
		return "", "", err
	}
	aliases := slices.DeleteFunc(store.Aliases(), func(alias string) bool { return !store.IsPrivateKeyEntry(alias) })
	if len(aliases) != 1 {
		return "", "", fmt.Errorf("it holds %d keys, and must hold one", len(aliases))
	}
	entry, err := store.GetPrivateKeyEntry(aliases[0], []byte(cmp.Or(keyPassword, password)))
	if err != nil {
		return "", "", errors.New("ssl.key.password does not open its key")
	}
	for _, certificate := range entry.CertificateChain {
		chain += encode("CERTIFICATE", certificate.Content)
	}
	return chain, encode("PRIVATE KEY", entry.PrivateKey), nil
}

func openJKS(data []byte, password string) (keystore.KeyStore, error) {
	store := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	if err := store.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return store, fmt.Errorf("its password is wrong, or it is damaged: %w", err)
	}
	return store, nil
}

func encode(kind string, blocks ...[]byte) string {
	var text []byte
	for _, block := range blocks {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: block})...)
	}
	return string(text)
}

var inlineBlock = regexp.MustCompile(`(-----BEGIN [A-Z ]+-----)([\w+/=\s]+)(-----END [A-Z ]+-----)\s*`)

// InlinePEM gives back its line breaks to PEM text that a properties file has joined into one line.
func InlinePEM(text string) string {
	return inlineBlock.ReplaceAllStringFunc(text, func(block string) string {
		m := inlineBlock.FindStringSubmatch(block)
		lines := []string{m[1]}
		for line := range slices.Chunk([]byte(strings.Join(strings.Fields(m[2]), "")), 64) {
			lines = append(lines, string(line))
		}
		return strings.Join(append(lines, m[3], ""), "\n")
	})
}
