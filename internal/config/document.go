package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document returns the root of the file's one YAML document, or nil after reporting why there is none.
func (r *report) document(data []byte) *yaml.Node {
	if len(data) > maxFileBytes {
		r.addAt(1, "", "the file is larger than %v; is it the right one?", Size(maxFileBytes))
		return nil
	}
	if data = asUTF8(data); propertiesStart.Match(data) {
		r.addAt(1, "", "this is a properties file, and not Pushka's YAML; give it with --properties, or as kafka.properties_file")
		return nil
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			if root == nil {
				r.addAt(1, "", "the file is empty; it needs kafka.brokers and subscriptions")
			}
			return root
		case err != nil:
			r.syntaxError(err, strings.Split(string(data), "\n"))
			return nil
		case isNull(doc.Content[0]):
		case root != nil:
			r.addAt(doc.Line, "", "a second YAML document begins here; remove the --- and merge the two")
			return nil
		default:
			root = doc.Content[0]
		}
	}
}

// asUTF8 decodes the UTF-16 that Windows PowerShell saves. Whatever has no byte-order mark passes unchanged.
func asUTF8(data []byte) []byte {
	if decoded, _, err := transform.Bytes(textunicode.BOMOverride(encoding.Nop.NewDecoder()), data); err == nil {
		return decoded
	}
	return data
}

var (
	// propertiesStart is a first entry such as bootstrap.servers=….
	propertiesStart = regexp.MustCompile(`^(?:\s|#[^\n]*\n)*[\w-]+\.[\w.-]+ *=`)

	yamlError        = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor    = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	variableInBraces = regexp.MustCompile(`^[^#]*([^$]\{|\[)([^"'#]*[\s,])?\$\{`)
)

// syntaxError reports the parser's error, with the likely cause. The parser names a line near where the
// enclosing construct began, or none, so the cause is sought from there on.
func (r *report) syntaxError(err error, lines []string) {
	m := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(m[1])
	line = max(line, 1)
	anchor := unknownAnchor.FindStringSubmatch(m[2])
	for i := max(line-2, 0); i < len(lines); i++ {
		text := strings.TrimSuffix(lines[i], "\r")
		indent := text[:len(text)-len(strings.TrimLeft(text, " \t-"))]
		var cause string
		switch {
		case anchor != nil:
			// The anchor's name stays out of the message: it may be a password that begins with a star.
			if strings.Contains(text, "*"+anchor[1]) {
				cause = "a value that begins with * names an anchor, and there is no such anchor; put the value in quotes"
			}
		case !utf8.ValidString(text) || strings.ContainsFunc(text, func(c rune) bool { return c != '\t' && unicode.IsControl(c) }):
			cause = "this line is not plain text; save the file as UTF-8"
		case strings.Contains(indent, "\t") && (strings.Contains(m[2], "tab") || i < line+1):
			cause = "this line is indented with a tab, which YAML forbids; use spaces"
		case i <= line && strings.ContainsRune(text, '\u00a0'):
			cause = "this line has a no-break space, as text copied from a web page may; type a plain space there"
		case i <= line && variableInBraces.MatchString(text):
			cause = `a variable inside [ ] or { } needs quotes, as in ["${NAME}"]`
		}
		if cause != "" {
			r.addAt(i+1, "", "%s", cause)
			return
		}
	}
	if anchor != nil {
		m[2] = "unknown anchor"
	}
	r.addAt(line, "", "not valid YAML, here or just below: %s; check the indentation, and quote values that hold any of : # [ ] { }", m[2])
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
