package kafkaclient

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/config/javafiles"
)

const (
	caLocation          = "ssl.ca.location"
	certificateLocation = "ssl.certificate.location"
	keyLocation         = "ssl.key.location"
	keyStoreLocation    = "ssl.keystore.location"
	// trustStoreLocation is Java's, and never reaches librdkafka.
	trustStoreLocation = "ssl.truststore.location"
)

// inMemory maps each property that names a TLS file to the one that takes the file's contents, where
// there is one. Clients are given contents, so that one made in the middle of a rotation still gets a
// certificate and a key that belong together.
var inMemory = map[string]string{
	caLocation:          "ssl.ca.pem",
	certificateLocation: "ssl.certificate.pem",
	keyLocation:         "ssl.key.pem",
	keyStoreLocation:    "",
	"ssl.crl.location":  "",
}

// certificateFiles is where a cluster's certificates come from.
type certificateFiles struct {
	// paths maps properties to the files that they name.
	paths                                     map[string]string
	trustPassword, storePassword, keyPassword string
}

// certificates maps the same properties to the files' contents.
type certificates map[string]string

func findCertificateFiles(cfg config.Kafka, user kafka.ConfigMap) certificateFiles {
	paths := map[string]string{}
	if encrypted, _ := cfg.Security(); !encrypted {
		return certificateFiles{}
	}
	var settings map[string]string
	if tls := cfg.TLS; tls != nil {
		settings = map[string]string{caLocation: tls.CAFile, certificateLocation: tls.CertFile, keyLocation: tls.KeyFile}
	}
	for property := range inMemory {
		if path := cmp.Or(settings[property], text(user, property)); path != "" {
			paths[property] = path
		}
	}
	// A PEM file goes before a store, so that kafka.tls can stand in for one that a properties file names.
	if paths[caLocation] == "" && cfg.TrustStore.File != "" {
		paths[trustStoreLocation] = cfg.TrustStore.File
	}
	if paths[keyLocation] != "" {
		delete(paths, keyStoreLocation)
	}
	// OpenSSL looks into a directory of CAs at each handshake, and "probe" asks for the system's.
	if info, err := os.Stat(paths[caLocation]); err == nil && info.IsDir() || paths[caLocation] == "probe" {
		user[caLocation] = paths[caLocation]
		delete(paths, caLocation)
	}
	return certificateFiles{paths, cfg.TrustStore.Password.Text, text(user, "ssl.keystore.password"), text(user, "ssl.key.password")}
}

func (files certificateFiles) read() (certificates, error) {
	contents := certificates{}
	for property, path := range files.paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading a TLS file for Kafka: %w", err)
		}
		contents[property] = string(data)
		if inMemory[property] != "" && !isWholePEM(contents[property]) {
			return nil, fmt.Errorf("the TLS file %s is not PEM, or is cut short", path)
		}
	}
	return contents, nil
}

// load returns the certificates to give to clients: what was read, with Java's stores unpacked into PEM. That takes
// milliseconds, so it is done only when a file has changed.
func (files certificateFiles) load(read certificates, user kafka.ConfigMap) (c certificates, err error) {
	c = maps.Clone(read)
	if store, ok := read[trustStoreLocation]; ok {
		if c[caLocation], err = javafiles.TrustStore([]byte(store), files.trustPassword); err == nil && !isWholePEM(c[caLocation]) {
			err = errors.New("it is not JKS, PKCS#12 or PEM, or is cut short")
		}
		if err != nil {
			return nil, fmt.Errorf("the trust store %s cannot be used with ssl.truststore.password: %w", files.paths[trustStoreLocation], err)
		}
	}
	if store, ok := read[keyStoreLocation]; ok {
		switch chain, key, err := javafiles.KeyStore([]byte(store), files.storePassword, files.keyPassword); {
		case err == nil:
			c[certificateLocation], c[keyLocation] = chain, key
		case !javafiles.IsPKCS12([]byte(store)):
			return nil, fmt.Errorf("the key store %s cannot be used with ssl.keystore.password: %w", files.paths[keyStoreLocation], err)
		}
		// Any other PKCS#12 is left to librdkafka. Its OpenSSL reads more layouts, but lacks the ciphers of older stores.
	}
	return c, c.check(files, user)
}

// isWholePEM reports whether data has a block, and does not end in the middle of another.
func isWholePEM(data string) bool {
	block, rest := pem.Decode([]byte(data))
	for next := block; next != nil; {
		next, rest = pem.Decode(rest)
	}
	return block != nil && !bytes.Contains(rest, []byte("-----"))
}

func (c certificates) apply(properties kafka.ConfigMap) {
	for property, contents := range c {
		if replacement := inMemory[property]; replacement != "" {
			delete(properties, property)
			properties[replacement] = contents
		}
	}
	if c[keyLocation] != "" {
		delete(properties, keyStoreLocation)
	}
}

// check has a client without brokers load the certificates. Unlike crypto/tls, that understands
// encrypted keys and key stores; it also finds a key that is not the certificate's.
func (c certificates) check(files certificateFiles, user kafka.ConfigMap) error {
	if len(c) == 0 {
		return nil
	}
	err := tryClient(user, func(properties kafka.ConfigMap) {
		properties["security.protocol"] = "ssl"
		c.apply(properties)
	}, "ssl.")
	if err != nil {
		return fmt.Errorf("the TLS files %s cannot be used, or the key is not the certificate's: %w",
			strings.Join(slices.Sorted(maps.Values(files.paths)), ", "), err)
	}
	return nil
}
