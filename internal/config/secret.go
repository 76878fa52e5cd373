package config

import (
	"fmt"
	"os"
	"strings"
)

// Secret is a value that must not be printed. The file gives it as text, or as {file: PATH}.
type Secret struct {
	Text string
	File string
}

// IsSet reports whether the secret was given.
func (s Secret) IsSet() bool { return s != Secret{} }

// Read returns the secret's current value. A file is read anew each time, so that it can be rotated.
func (s Secret) Read() (string, error) {
	if s.File == "" {
		return s.Text, nil
	}
	data, err := os.ReadFile(s.File)
	if err != nil {
		return "", fmt.Errorf("reading a secret: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

// Require is Read for a secret that must not be empty. Its errors name the setting.
func (s Secret) Require(setting string) (string, error) {
	value, err := s.Read()
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	if value == "" {
		return "", fmt.Errorf("%s is empty", setting)
	}
	return value, nil
}

// MarshalText hides the secret from encoders and logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String hides the secret from fmt.
func (Secret) String() string { return "[secret]" }

// GoString hides the secret from fmt's %#v.
func (s Secret) GoString() string { return s.String() }
