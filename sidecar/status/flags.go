package status

import (
	"slices"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/render"
)

// Flags are what a suggested command needs in order to work as printed, in a shell that has none of the
// sidecar's PUSHKA_* variables. Each holds flags and values as separate words, and no secret.
type Flags struct {
	// Kafka gives the sidecar's configuration to the commands that act through Kafka, App adds what
	// check and dlq redrive need besides, and Control gives the sidecar's address to skip.
	Kafka, App, Control []string
}

// complete adds the flags that a suggested command needs.
func (f Flags) complete(command string) string {
	words := f.Kafka
	switch {
	case command == "":
		return ""
	case strings.HasPrefix(command, "pushka skip "):
		words = f.Control
	case strings.HasPrefix(command, "pushka check "), strings.HasPrefix(command, "pushka dlq redrive "):
		words = slices.Concat(f.Kafka, f.App)
	}
	for _, word := range words {
		command += " " + render.Shell(word)
	}
	return command
}
