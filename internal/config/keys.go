package config

import (
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/pushka-sidecar/pushka/internal/render"
)

// keysOf yields the keys of a section, each with its field.
func keysOf(t reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for field := range t.Fields() {
			if key := field.Tag.Get("yaml"); key != "" && !yield(key, field) {
				return
			}
		}
	}
}

func keyNames(t reflect.Type) []string {
	var names []string
	for key := range keysOf(t) {
		names = append(names, key)
	}
	return names
}

func fieldNamed(section reflect.Value, name string) (reflect.Value, bool) {
	for key, field := range keysOf(section.Type()) {
		if key == name {
			return section.FieldByIndex(field.Index), true
		}
	}
	return reflect.Value{}, false
}

// fieldAt follows a path that passes through plain sections only.
func fieldAt(v reflect.Value, path string) (_ reflect.Value, ok bool) {
	for key := range strings.SplitSeq(path, ".") {
		if v, ok = fieldNamed(v, key); !ok {
			break
		}
	}
	return v, ok
}

// allKeys returns the path of every key below a section, a list's items written as "[]".
func allKeys(t reflect.Type, path string) []string {
	switch {
	case t.Kind() == reflect.Pointer:
		return allKeys(t.Elem(), path)
	case t.Kind() == reflect.Slice:
		return allKeys(t.Elem(), path+"[]")
	case t.Kind() != reflect.Struct:
		return nil
	}
	var paths []string
	for key, field := range keysOf(t) {
		paths = append(append(paths, join(path, key)), allKeys(field.Type, join(path, key))...)
	}
	return paths
}

// foreignKeys say what to write in place of the keys that people bring from other clients, which are in lower case
// and without separators here.
var foreignKeys = map[string]string{
	"bootstrapservers": "write kafka.brokers",
	"groupid":          "write the subscription's group",
	"autooffsetreset":  "write the subscription's start",
	"securityprotocol": "write kafka.tls: true for SSL, and kafka.sasl for SASL",
	"spring":           "put the spring.kafka.* keys in a file of name=value lines, and name that in kafka.properties_file",
}

// suggestKey says what to write in place of an unknown key in the section of type t at path.
func suggestKey(t reflect.Type, path, key string) string {
	if strings.ContainsAny(key, keyEnds) {
		return `write it as "key: value", with a space after the colon`
	}
	here := keyNames(t)
	key = showKey(key)
	near := nearest(key, here)
	homes := homesOf(key, t, path)
	first, _, dotted := strings.Cut(key, ".")
	switch elsewhere := foreignKeys[strings.ReplaceAll(separators.Replace(strings.ToLower(key)), ".", "")]; {
	case elsewhere != "" && near == "":
		return elsewhere
	case near != "" && (len(homes) == 0 || distance(key, near) <= 1):
		return "did you mean " + near + "?"
	case dotted && slices.Contains(here, first):
		return "write each part of a dotted key on its own line, indented under the one before"
	case len(homes) > 0:
		return "it belongs at " + strings.Join(homes, " or ") + "; check the indentation"
	case dotted && (path == "" || path == "kafka"):
		return "librdkafka's properties belong under kafka.properties"
	}
	return "the keys here are " + strings.Join(here, ", ")
}

// homesOf returns where a key of that name does exist: below its section if it does there, else anywhere.
func homesOf(key string, t reflect.Type, path string) []string {
	for _, paths := range [][]string{allKeys(t, path), allKeys(reflect.TypeFor[Config](), "")} {
		paths = slices.DeleteFunc(paths, func(p string) bool { return !strings.HasSuffix("."+p, "."+key) })
		if len(paths) > 0 {
			return paths
		}
	}
	return nil
}

// nearest returns the choice that word is most likely a slip for, or "".
func nearest(word string, choices []string) string {
	if len(word) > longestShown {
		return ""
	}
	best, least := "", max(2, len(word)/3)+1
	for _, choice := range choices {
		if d := distance(word, choice); d < least && d < len(choice) {
			best, least = choice, d
		}
	}
	return best
}

var separators = strings.NewReplacer("_", "", "-", "")

// distance counts the edits between two names, but not those of case and separators.
func distance(a, b string) int {
	return levenshtein.ComputeDistance(separators.Replace(strings.ToLower(a)), separators.Replace(strings.ToLower(b)))
}

// keyEnds are found in a key that has swallowed its value, as "password:hunter2" does.
const keyEnds = ":= "

// showKey cuts a key short for an error.
func showKey(key string) string {
	if i := strings.IndexAny(key, keyEnds); i >= 0 {
		key = key[:i]
	}
	return render.Cut(key, longestShown)
}

func describeSection(t reflect.Type) string {
	if t.Kind() == reflect.Map {
		return `lines of the form "name: value"`
	}
	return "a section with the keys " + strings.Join(keyNames(t), ", ")
}
