package config

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config/javafiles"
)

var (
	// librdkafkaNames are those that show a file to be for librdkafka's tools, to which a backslash is no escape.
	librdkafkaNames = regexp.MustCompile(
		`(?m)^\s*(?:sasl\.(?:username|password|mechanisms|oauthbearer\.method)|ssl\.(?:ca|key|certificate)\.location)\s*=`)
	// dottedName is safe to show. Any other name may be the rest of a password that was broken over two lines.
	dottedName = regexp.MustCompile(`^[a-z][a-z0-9-]*(?:\.[\w\[\]-]+)+$|^[A-Z]+(?:_[A-Z]+)+$`)
	inQuotes   = regexp.MustCompile(`^(?:".*"|'.*')$`)
	// fileVariable is ${NAME}, the ${env:NAME} of Kafka's config providers, or Spring's ${NAME:default}.
	fileVariable = regexp.MustCompile(`\$\$\{|\$\{(?:env:)?([\w.-]+)(:[^}]*)?\}`)
)

// readFile reads kafka.properties_file.
func (t *translator) readFile(path string) {
	const key = "kafka.properties_file"
	data, err := readLimited(path)
	if err != nil {
		t.add(key, "%v", err)
		return
	}
	if len(data) > maxFileBytes {
		t.add(key, "%s is larger than %v; is it the right one?", path, Size(maxFileBytes))
		return
	}
	text := string(asUTF8(data))
	entries := javafiles.Properties(text, librdkafkaNames.MatchString(text) && !strings.Contains(text, "sasl.jaas.config"))
	if len(entries) == 0 {
		t.add(key, "%s has no properties; it needs lines such as bootstrap.servers=HOST:PORT", path)
	}
	if slices.ContainsFunc(entries, func(e javafiles.Property) bool { return e.Name == "kafka" && e.Value == "" }) {
		t.add(key, "%s is YAML; give Pushka's own with --config, and write Spring's as lines such as spring.kafka.bootstrap-servers=HOST:PORT", path)
		return
	}
	spring := slices.ContainsFunc(entries, func(e javafiles.Property) bool { return strings.HasPrefix(e.Name, springPrefix) })
	if spring {
		slices.SortStableFunc(entries, func(a, b javafiles.Property) int { return springRank(a.Name) - springRank(b.Name) })
	}
	for _, e := range entries {
		p := property{name: e.Name, value: e.Value, origin: path + ":" + strconv.Itoa(e.Line)}
		if dottedName.MatchString(e.Name) {
			p.origin += ": " + showKey(e.Name)
		}
		if e.Err != nil {
			t.refuse(p, "%v", e.Err)
		} else {
			t.readEntry(p, spring)
		}
	}
}

func (t *translator) readEntry(p property, spring bool) {
	var convert func(string) (string, error)
	if spring {
		written := p.name
		if p.name, convert = fromSpring(written); p.name == "" {
			if strings.HasPrefix(written, springPrefix) {
				t.kafka.Unused = append(t.kafka.Unused, written)
			}
			return
		}
	}
	var err error
	if p.value, err = expandInFile(p.value, spring); err == nil && convert != nil && p.value != "" {
		p.value, err = convert(p.value)
	}
	switch {
	case err != nil:
		t.refuse(p, "%v", err)
	case inQuotes.MatchString(p.value) && !strings.HasSuffix(p.name, "password") && !strings.HasSuffix(p.name, "secret"):
		t.refuse(p, "is in quotes, which in a properties file are part of the value; remove them")
	case p.value != "" || p.name == hostCheck || !dottedName.MatchString(p.name):
		t.put(p)
	default:
		// Templates leave the properties empty that do not apply.
		t.take(CanonicalProperty(p.name))
	}
}

// expandInFile is expand for a properties file, where a ${ that begins no variable may be part of a password.
func expandInFile(text string, spring bool) (expanded string, err error) {
	expanded = fileVariable.ReplaceAllStringFunc(text, func(ref string) string {
		if ref == "$${" {
			return "${"
		}
		m := fileVariable.FindStringSubmatch(ref)
		fallback, hasFallback := strings.CutPrefix(m[2], ":")
		value, set := os.LookupEnv(m[1])
		switch {
		case hasFallback && !spring:
			err = cmp.Or(err, fmt.Errorf("the config provider %s is Java's; write ${NAME} for an environment variable, "+
				"or give a secret in kafka.sasl as {file: PATH}", showKey(m[1])))
		case !set && hasFallback:
			return fallback
		case !set:
			err = cmp.Or(err, unsetVariable(m[1]))
		}
		return value
	})
	return expanded, err
}
