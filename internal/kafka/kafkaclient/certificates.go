package kafkaclient

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/config"
)

// inMemory maps each property that names a TLS file to the one that takes the file's contents, where
// there is one. Clients are given contents, so that one made in the middle of a rotation still gets a
// certificate and a key that belong together.
var inMemory = map[string]string{
	"ssl.ca.location":          "ssl.ca.pem",
	"ssl.certificate.location": "ssl.certificate.pem",
	"ssl.key.location":         "ssl.key.pem",
	"ssl.keystore.location":    "",
	"ssl.crl.location":         "",
}

// certificateFiles maps properties to the paths that they name.
type certificateFiles map[string]string

// certificates maps the same properties to the files' contents.
type certificates map[string]string

func findCertificateFiles(tls *config.TLS, user kafka.ConfigMap) certificateFiles {
	files := certificateFiles{}
	if !strings.HasSuffix(text(user, "security.protocol"), "ssl") {
		return files
	}
	var settings map[string]string
	if tls != nil {
		settings = map[string]string{"ssl.ca.location": tls.CAFile, "ssl.certificate.location": tls.CertFile, "ssl.key.location": tls.KeyFile}
	}
	for property := range inMemory {
		if path := cmp.Or(settings[property], text(user, property)); path != "" {
			files[property] = path
		}
	}
	// OpenSSL looks into a directory of CAs at each handshake, and "probe" asks for the system's.
	if info, err := os.Stat(files["ssl.ca.location"]); err == nil && info.IsDir() || files["ssl.ca.location"] == "probe" {
		user["ssl.ca.location"] = files["ssl.ca.location"]
		delete(files, "ssl.ca.location")
	}
	return files
}

func (files certificateFiles) read() (certificates, error) {
	contents := certificates{}
	for property, path := range files {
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
}

// check has a client without brokers load the certificates. Unlike crypto/tls, that understands
// encrypted keys and key stores; it also finds a key that is not the certificate's.
func (c certificates) check(files certificateFiles, user kafka.ConfigMap) error {
	if len(c) == 0 {
		return nil
	}
	properties := kafka.ConfigMap{"security.protocol": "ssl", "log_level": 0}
	for name, value := range user {
		if strings.HasPrefix(name, "ssl.") {
			properties[name] = value
		}
	}
	c.apply(properties)
	client, err := kafka.NewAdminClient(&properties)
	if err != nil {
		return fmt.Errorf("the TLS files %s cannot be used, or the key is not the certificate's: %w",
			strings.Join(slices.Sorted(maps.Values(files)), ", "), err)
	}
	client.Close()
	return nil
}
