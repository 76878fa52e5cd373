package link

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// minSecret is the length below which a header's value is not hidden in the app's words. Such a value
// protects nothing, and hiding every "1" or "prod" would garble them.
const minSecret = 6

// Credentials are the static headers and the token at one moment. They never change: rotation makes
// new ones.
type Credentials struct {
	// Headers have lower-case names and printable ASCII values.
	Headers []Header
	// hider replaces these secrets and the ones before them, which calls in flight may have carried.
	hider *strings.Replacer
}

// Header is one header or metadata entry.
type Header struct{ Name, Value string }

func loadCredentials(target config.Target, previous *Credentials) (*Credentials, error) {
	var headers []Header
	for _, name := range slices.Sorted(maps.Keys(target.Headers)) {
		value, err := readHeader(target.Headers[name])
		if err != nil {
			return nil, fmt.Errorf("target.headers.%s: %w", name, err)
		}
		headers = append(headers, Header{strings.ToLower(name), value})
	}
	if target.Token.IsSet() {
		token, err := readHeader(target.Token)
		if err != nil {
			return nil, fmt.Errorf("target.token: %w", err)
		}
		headers = append(headers, Header{"authorization", "Bearer " + token})
	}
	if previous == nil {
		previous = &Credentials{}
	} else if slices.Equal(previous.Headers, headers) {
		return previous, nil
	}
	_, query, _ := strings.Cut(target.URL, "?")
	return &Credentials{Headers: headers, hider: newHider(slices.Concat(headers, previous.Headers), query)}, nil
}

func readHeader(secret config.Secret) (string, error) {
	value, err := secret.Read()
	switch {
	case err != nil:
		return "", err
	case value == "" && secret.File != "":
		return "", fmt.Errorf("the file %s is empty", secret.File)
	case strings.ContainsFunc(value, render.NotPrintableASCII):
		return "", errors.New("must be one line of printable ASCII")
	}
	return value, nil
}

// newHider also hides the URL's query, which error pages like to quote and which may hold a key.
func newHider(headers []Header, query string) *strings.Replacer {
	secrets := []string{query}
	for _, h := range headers {
		// An app may quote "Bearer abc" whole, or only what follows the scheme.
		secrets = append(secrets, h.Value, h.Value[strings.LastIndexByte(h.Value, ' ')+1:])
	}
	// Longest first, for one secret may begin with another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minSecret {
			pairs = append(pairs, secret, config.Secret{}.String())
		}
	}
	return strings.NewReplacer(pairs...)
}
