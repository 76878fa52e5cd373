package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/render"
)

const (
	// maxProblems is how many problems one error lists.
	maxProblems = 20
	// longestShown is how many characters of a key or value an error repeats.
	longestShown = 80
)

// report remembers where each key was given, and collects what is wrong. A key is known by its path, such
// as "subscriptions[0].target.url".
type report struct {
	source   Source
	lines    map[string]int
	origins  map[string]string // of overrides
	written  map[string]string // values as they were before their variables were expanded
	problems []problem
}

type problem struct {
	line int
	text string
}

func newReport(s Source) *report {
	return &report{source: s, lines: map[string]int{}, origins: map[string]string{}, written: map[string]string{}}
}

// given reports whether the file has the key.
func (r *report) given(path string) bool {
	_, ok := r.lines[path]
	return ok
}

// add records a problem with a key. One that is not in the file is placed at the nearest enclosing key that is.
func (r *report) add(path, format string, args ...any) {
	for at := path; at != ""; at = parent(at) {
		if origin, ok := r.origins[at]; ok {
			r.record(0, origin+": "+fmt.Sprintf(format, args...))
			return
		}
		if line, ok := r.lines[at]; ok {
			r.addAt(line, path, format, args...)
			return
		}
	}
	r.addAt(1, path, format, args...)
}

// addAt records a problem on a line. The path may be empty.
func (r *report) addAt(line int, path, format string, args ...any) {
	var where string
	if r.source.File != "" {
		where = r.source.File + ":" + strconv.Itoa(line) + ": "
	}
	if path != "" {
		where += path + ": "
	}
	r.record(line, where+fmt.Sprintf(format, args...))
}

func (r *report) record(line int, text string) {
	if r.full() {
		return
	}
	if p := (problem{line, render.Text(text)}); !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

func (r *report) failed() bool { return len(r.problems) > 0 }

// full reports whether looking for more problems is of no use.
func (r *report) full() bool { return len(r.problems) >= maxProblems }

// err lists the problems, one to a line, in the file's order.
func (r *report) err() error {
	slices.SortFunc(r.problems, func(a, b problem) int { return cmp.Or(a.line-b.line, cmp.Compare(a.text, b.text)) })
	var texts []string
	for _, p := range r.problems {
		texts = append(texts, p.text)
	}
	if r.full() {
		texts = append(texts, "there may be more; fix these first")
	}
	return errors.New(strings.Join(texts, "\n"))
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

func parent(path string) string { return path[:max(strings.LastIndexAny(path, ".["), 0)] }

// show names a value of the wrong kind as it was written: the wrong variable may be one that holds a secret.
func (r *report) show(path, value string) string {
	if written, ok := r.written[path]; ok {
		return "the value of " + quote(written)
	}
	return quote(value)
}

// quote shows a value in an error: short, and without what precedes an @, which may be a password.
func quote(value string) string {
	if _, host, found := strings.CutLast(value, "@"); found {
		value = "…@" + host
	}
	return strconv.Quote(render.Cut(value, longestShown))
}
