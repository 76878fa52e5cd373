package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
)

func TestALogLineStaysOneLineOfInertText(t *testing.T) {
	const hostile = "a\x1b[2J\n\u009b31m\x7f\u202e订单"
	for _, format := range []string{"text", "json", "auto"} {
		var out strings.Builder
		log := logging{LogLevel: "warn", LogFormat: format}.logger(&out)
		log.Info("below the level")
		log.Warn(hostile, "reason", hostile, "wait", 1500*time.Millisecond)

		line := strings.TrimSuffix(out.String(), "\n")
		if strings.ContainsFunc(line, func(c rune) bool { return !unicode.IsPrint(c) }) {
			t.Errorf("%s: %q", format, line)
		}
		var got struct{ Reason, Wait string }
		if err := json.Unmarshal([]byte(line), &got); format != "text" && (err != nil || got.Reason != hostile || got.Wait != "1.5s") {
			t.Errorf("%s: %q reads back as %+v, %v", format, line, got, err)
		}
	}
}
