package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/internal/config"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect compares a result with want, which is the JSON, or "error: " and a part of the message.
func expect(t *testing.T, got []byte, err error, want string) {
	t.Helper()
	if part, fails := strings.CutPrefix(want, "error: "); fails {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %.200s and error %v, want an error with %q", got, err, part)
		}
	} else if err != nil || string(got) != want {
		t.Errorf("got %.400s and error %v\nwant %.400s", got, err, want)
	}
}

// wellFormed is what must hold for every decoder's output.
func wellFormed(t *testing.T, out []byte) {
	t.Helper()
	if !json.Valid(out) || !utf8.Valid(out) {
		t.Fatalf("not JSON: %q", out)
	}
}

func TestJSONPassesThroughOnlyIfValid(t *testing.T) {
	brackets := `["` + strings.Repeat(`[\"`, 500) + `"]`
	for data, want := range map[string]string{
		`{ "id": 9007199254740993 }`: `{ "id": 9007199254740993 }`,
		`null`:                       `null`,
		brackets:                     brackets,
		``:                           "error: not JSON",
		`{"a":1},{"b":2}`:            "error: at byte 8",
		"\"\xff\"":                   "error: not UTF-8",
		"\x00\x00\x00\x00\x01{}":     "error: schema_registry",
		strings.Repeat("[", 1<<24):   "error: nested more than 200",
	} {
		got, err := For(config.DecodeJSON, nil)(t.Context(), []byte(data))
		expect(t, got, err, want)
	}
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e3,"\u00e9\n",null,true]}`, `-`, `01`, `1.`, `"\x"`, "\"\t\"", `[1,]`, `{"a"}`, "\ufeff1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := checkJSON(data); !errors.Is(err, errTooDeep) && (err == nil) != (json.Valid(data) && utf8.Valid(data)) {
			t.Fatalf("%q: %v", data, err)
		}
	})
}

func FuzzStringsComeBackUnchanged(f *testing.F) {
	for _, seed := range []string{"", "\xff", "plain, then a \"quote\", a \\ and\n\x00\x1f\x7f 日本語 after eight bytes"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out, err := For(config.DecodeString, nil)(t.Context(), data)
		if (err == nil) != utf8.Valid(data) {
			t.Fatalf("%q: %v", data, err)
		}
		var back string
		if err == nil && (json.Unmarshal(out, &back) != nil || !bytes.Equal([]byte(back), data)) {
			t.Fatalf("%q became %s", data, out)
		}
	})
}
