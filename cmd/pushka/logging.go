package main

import (
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/pushka-sidecar/pushka/internal/render"
)

// logging holds the flags that every command takes.
type logging struct {
	LogLevel  string `env:"PUSHKA_LOG_LEVEL" type:"word" enum:"debug,info,warn,error" default:"info" help:"One of ${enum}."`
	LogFormat string `env:"PUSHKA_LOG_FORMAT" type:"word" enum:"auto,text,json" default:"auto" help:"One of ${enum}; auto is text on a terminal and JSON otherwise."`
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

func (l logging) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: logLevels[l.LogLevel], ReplaceAttr: readableDuration}
	if l.LogFormat == "text" || l.LogFormat == "auto" && isTerminal(w) {
		return slog.New(slog.NewTextHandler(w, options))
	}
	return slog.New(slog.NewJSONHandler(inertJSON{w}, options))
}

// readableDuration writes 1.5s where the JSON handler would write nanoseconds.
func readableDuration(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		a.Value = slog.StringValue(a.Value.Duration().String())
	}
	return a
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// inertJSON escapes the control characters that JSON allows and terminals obey. Each Write is a whole line.
type inertJSON struct{ w io.Writer }

func (j inertJSON) Write(line []byte) (int, error) {
	return len(line), render.JSON(j.w, json.RawMessage(line))
}

// inert makes text safe for a terminal, and keeps its lines.
func inert(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = render.Text(line)
	}
	return strings.Join(lines, "\n")
}
