package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const springPrefix = "spring.kafka."

var (
	// springName is a client's own property, or one for which Spring Boot has a name.
	springName = regexp.MustCompile(`^spring\.kafka\.(?:(?:consumer|producer)\.)?(?:properties(?:\.(.+)|\.?\[(.+)\])|(.+))$`)
	// springOwn configures the framework, or a client that Pushka does not have.
	springOwn = regexp.MustCompile(`^(?:listener|template|retry|streams|admin|transaction)\.`)
	capital   = regexp.MustCompile(`([a-z])([A-Z])`)
	// springSpelling turns most of Spring's names into the client's.
	springSpelling = strings.NewReplacer("trust.store", "truststore", "key.store", "keystore")
)

// springRank orders a file's entries so that the consumer's outdo the common ones, and those the producer's.
func springRank(name string) int {
	switch {
	case strings.HasPrefix(name, springPrefix+"producer."):
		return 0
	case strings.HasPrefix(name, springPrefix+"consumer."):
		return 2
	}
	return 1
}

// fromSpring returns the client property that a key of a Spring Boot application sets, or "" if it sets none.
// convert, if not nil, turns the key's value into the property's.
func fromSpring(key string) (name string, convert func(string) (string, error)) {
	m := springName.FindStringSubmatch(key)
	if m == nil {
		return "", nil
	}
	if m[3] == "" {
		return m[1] + m[2], nil
	}
	name = strings.ToLower(capital.ReplaceAllString(m[3], "$1.$2"))
	switch name = springSpelling.Replace(strings.NewReplacer("-", ".", "_", ".").Replace(name)); name {
	case "fetch.max.wait", "heartbeat.interval", "auto.commit.interval", "max.poll.interval":
		return name + ".ms", springMilliseconds
	case "fetch.min.size":
		return "fetch.min.bytes", springBytes
	case "batch.size":
		return name, springBytes
	case "ssl.truststore.location", "ssl.keystore.location":
		return name, springFile
	case "isolation.level":
		return name, func(level string) (string, error) { foldWords(&level); return level, nil }
	}
	if springOwn.MatchString(name) {
		return "", nil
	}
	return name, nil
}

func springMilliseconds(text string) (string, error) {
	if isNumber(text) {
		return text, nil
	}
	d, err := parseDuration(text)
	return strconv.FormatInt(d.Milliseconds(), 10), err
}

// springBytes reads a size, in which Spring's KB is 1,024 bytes.
func springBytes(text string) (string, error) {
	size, err := parseSize(strings.NewReplacer("KB", "KiB", "MB", "MiB").Replace(text))
	return strconv.FormatInt(int64(size), 10), err
}

func springFile(location string) (string, error) {
	if strings.HasPrefix(location, "classpath:") {
		return "", errors.New("is inside the Java application; mount the file, and write file:/PATH")
	}
	return filePath(location), nil
}

// filePath returns the path in a file: URL, and any other text as it is.
func filePath(location string) string {
	return strings.TrimPrefix(strings.TrimPrefix(location, "file://"), "file:")
}
