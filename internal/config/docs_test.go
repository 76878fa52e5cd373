package config

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readManual(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// table maps each `name` in the first column of the table under a heading to the row's second cell.
func table(t *testing.T, heading string) map[string]string {
	t.Helper()
	_, text, _ := strings.Cut(readManual(t), "\n## "+heading+"\n")
	text, _, _ = strings.Cut(text, "\n## ")
	rows := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| (`[^|]*)\\|([^|]*)\\|").FindAllStringSubmatch(text, -1) {
		for name := range strings.SplitSeq(row[1], ",") {
			rows[strings.Trim(name, "` ")] = strings.TrimSpace(row[2])
		}
	}
	return rows
}

// leaves collects the settings below v. Subscriptions and TLS sections have tables of their own.
func leaves(v reflect.Value, path string, into map[string]reflect.Value) map[string]reflect.Value {
	switch t := v.Type(); {
	case t == reflect.TypeFor[[]Rule]():
		leaves(reflect.Zero(t.Elem()), path+"[]", into)
	case t.Kind() == reflect.Pointer && t != reflect.TypeFor[*TLS]():
		leaves(reflect.Zero(t.Elem()), path, into)
	case t.Kind() == reflect.Struct && !isScalar(t):
		for key, field := range keysOf(t) {
			leaves(v.FieldByIndex(field.Index), join(path, key), into)
		}
	default:
		into[path] = v
	}
	return into
}

func TestTheManualListsEveryKeyWithItsDefault(t *testing.T) {
	t.Setenv("KAFKA_BROKERS", "kafka:9092")
	var first *Config
	for _, example := range slices.Backward(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readManual(t), -1)) {
		var err error
		if first, err = Parse("configuration.md", []byte(example[1])); err != nil {
			t.Fatal(err)
		}
	}
	group := first.Subscriptions[0].Group
	inWords := strings.NewReplacer("the group", "`"+group+"`", "GROUP.dlq", "`"+group+".dlq`")

	for heading, section := range map[string]any{"Top level": *first, "A subscription": first.Subscriptions[0], "TLS sections": TLS{}} {
		rows := table(t, heading)
		for key, actual := range leaves(reflect.ValueOf(section), "", map[string]reflect.Value{}) {
			cell, ok := rows[key]
			cell = inWords.Replace(cell)
			delete(rows, key)
			want := reflect.New(actual.Type()).Elem()
			var err error
			if strings.HasPrefix(cell, "`") {
				err = setScalar(want, strings.Trim(cell, "`"))
			}
			if !ok {
				t.Errorf("%s: %s is missing", heading, key)
			} else if cell != "required" && (err != nil || !reflect.DeepEqual(want.Interface(), actual.Interface())) {
				t.Errorf("%s: the default of %s is %v, not %q", heading, key, actual, cell)
			}
		}
		for key := range rows {
			t.Errorf("%s: there is no key %s", heading, key)
		}
	}
}

func TestTheManualListsEveryGuardedProperty(t *testing.T) {
	rows := table(t, "Kafka properties")
	for _, guarded := range guardedProperties {
		want := "never"
		if guarded.safe != nil {
			want = fmt.Sprintf("`%s`", guarded.safe[0])
		}
		if got := rows[guarded.name]; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %s", guarded.name, got, want)
		}
	}
}
