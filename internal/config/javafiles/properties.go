// Package javafiles reads what Kafka's Java clients are configured with: properties files, JAAS entries, and trust and
// key stores. Its errors never quote their input, which holds passwords.
package javafiles

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Property is one entry of a properties file, or the reason why a line is none.
type Property struct {
	Name, Value string
	// Line is where the entry begins, counted from 1.
	Line int
	Err  error
}

var (
	lineBreak = regexp.MustCompile(`\r\n|\r|\n`)
	// notAnEntry is a blank line, a comment, or the heading that Confluent's examples for Python have.
	notAnEntry = regexp.MustCompile(`^(?:$|[#!]|\[\w+\]\s*$)`)
	entry      = regexp.MustCompile(`(?s)^((?:\\.|[^\\=:\s\pZ])*)[\s\pZ]*[=:]?(.*)$`)
	escape     = regexp.MustCompile(`(?s)(?:\\u[[:xdigit:]]{4})+|\\.`)

	errNotText = errors.New("this line is not plain text; save the file as UTF-8")
	errEscape  = errors.New(`\u must be followed by four hexadecimal digits; write \\ for a backslash`)
)

// Properties reads a file as java.util.Properties does, with each value trimmed as Kafka's clients trim it. With
// literal a backslash is an ordinary character, as it is in the files of librdkafka's tools.
func Properties(text string, literal bool) []Property {
	var properties []Property
	lines := lineBreak.Split(text, -1)
	for i := 0; i < len(lines); i++ {
		p := Property{Line: i + 1}
		line := strings.TrimLeftFunc(lines[i], unicode.IsSpace)
		if notAnEntry.MatchString(line) {
			continue
		}
		var whole strings.Builder
		for !literal && isContinued(line) {
			whole.WriteString(line[:len(line)-1])
			if i, line = i+1, ""; i < len(lines) {
				line = strings.TrimLeftFunc(lines[i], unicode.IsSpace)
			}
		}
		whole.WriteString(line)
		p.Name, p.Value, p.Err = split(whole.String(), literal)
		properties = append(properties, p)
	}
	return properties
}

// isContinued reports whether a line ends in a backslash that is not itself escaped.
func isContinued(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func split(line string, literal bool) (name, value string, err error) {
	if !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
		return "", "", errNotText
	}
	m := entry.FindStringSubmatch(line)
	unescape := func(text string) string {
		if literal {
			return text
		}
		return escape.ReplaceAllStringFunc(text, func(sequence string) string {
			if sequence == `\u` {
				err = errEscape
			}
			return unescaped(sequence)
		})
	}
	name, value = unescape(m[1]), strings.TrimSpace(unescape(m[2]))
	return name, value, err
}

// unescaped returns what a backslash and a character stand for, or a run of \uXXXX, which may hold surrogate pairs.
func unescaped(sequence string) string {
	if len(sequence) >= len(`\uXXXX`) {
		var units []uint16
		for digits := range strings.SplitSeq(sequence[2:], `\u`) {
			unit, _ := strconv.ParseUint(digits, 16, 16) // The pattern has checked them.
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	}
	if i := strings.IndexByte("tnrf", sequence[1]); i >= 0 {
		return "\t\n\r\f"[i : i+1]
	}
	return sequence[1:]
}
