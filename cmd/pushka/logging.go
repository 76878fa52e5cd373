package main

import (
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// logging holds the flags that every command takes.
type logging struct {
	LogLevel  string `env:"PUSHKA_LOG_LEVEL" enum:"debug,info,warn,error" default:"info" help:"One of ${enum}."`
	LogFormat string `env:"PUSHKA_LOG_FORMAT" enum:"auto,text,json" default:"auto" help:"One of ${enum}; auto is text on a terminal and JSON otherwise."`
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

// inertJSON escapes the control characters that JSON allows and terminals obey: DEL, the C1 set and those that
// turn text around. They can only stand within strings. Each Write is a whole line.
type inertJSON struct{ w io.Writer }

func (j inertJSON) Write(line []byte) (int, error) {
	_, err := io.WriteString(j.w, escape(string(line), func(c rune) string {
		return `\u` + strconv.FormatInt(int64(0x10000+c), 16)[1:]
	}))
	return len(line), err
}

// inert makes text safe for a terminal, and keeps its lines.
func inert(text string) string {
	return escape(text, func(c rune) string { return strings.Trim(strconv.QuoteRuneToASCII(c), "'") })
}

func escape(text string, write func(rune) string) string {
	var b strings.Builder
	for _, c := range text {
		if c != '\n' && unicode.In(c, unicode.Cc, unicode.Bidi_Control) {
			b.WriteString(write(c))
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}
