package javafiles

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// Login is the one entry of sasl.jaas.config.
type Login struct {
	// Module is the login module's class, without its package, which shaded clients change.
	Module  string
	Options map[string]string
}

var (
	loginStart = regexp.MustCompile(`^\s*(?:[\w$]+\.)*(\w+)\s+(?i:required|requisite|sufficient|optional)\b`)
	// A value without quotes has only what no reader could take for a quote, or for the end of the value.
	loginOption = regexp.MustCompile(`(?s)^\s*([\w$.-]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([\w$./:@+-]+)(?:\s|;|$))`)
	loginEscape = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)

	errLogin = errors.New(`is not one JAAS entry; write it as CLASS required name="value" name="value"; ` +
		`with straight quotes, and with \ at the end of a line that goes on`)
)

// ParseLogin reads sasl.jaas.config.
func ParseLogin(text string) (Login, error) {
	m := loginStart.FindStringSubmatch(text)
	if m == nil {
		return Login{}, errLogin
	}
	login := Login{Module: m[1], Options: map[string]string{}}
	for m != nil {
		text = text[len(m[0]):]
		if m = loginOption.FindStringSubmatch(text); m != nil {
			login.Options[m[1]] = loginEscape.ReplaceAllStringFunc(m[2]+m[3]+m[4], unescapedInQuotes)
		}
	}
	if strings.Trim(text, "; \t\r\n") != "" {
		return Login{}, errLogin
	}
	return login, nil
}

// unescapedInQuotes follows java.io.StreamTokenizer, with which Kafka reads the entry.
func unescapedInQuotes(sequence string) string {
	if code, err := strconv.ParseUint(sequence[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.IndexByte("abfnrtv", sequence[1]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return sequence[1:]
}
