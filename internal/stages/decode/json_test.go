package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"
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

// json runs a transcoder on data as it follows Confluent's prefix.
func (transcode transcoder) json(data []byte) ([]byte, error) {
	json, _, err := transcode(payload{data: data})
	return json, err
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
		got, err := decodeJSON([]byte(data))
		expect(t, got, err, want)
	}
}

func TestJSONThatCommonWritersProduceIsMadeStandard(t *testing.T) {
	for name, c := range map[string]struct{ data, want string }{
		"a byte-order mark, from .NET":   {"\ufeff{\"a\":\"é\"}", `{"a":"é"}`},
		"UTF-16, from PowerShell":        {"\xff\xfe[\x00\"\x00\xe9\x00\"\x00]\x00", `["é"]`},
		"UTF-16, from Java":              {"\xfe\xff\x00[\x001\x00]", `[1]`},
		"the unused end of a buffer":     {"{\"a\":1}\x00\x00\x00", `{"a":1}`},
		"Python's NaN and infinities":    {`{"a": NaN, "b": [Infinity, -Infinity]}`, `{"a": "NaN", "b": ["Infinity", "-Infinity"]}`},
		"those words within strings":     {`{"NaN": "a \" NaN \\", "b": NaN}`, `{"NaN": "a \" NaN \\", "b": "NaN"}`},
		"a mark, a NaN and zeros":        {"\ufeffNaN\x00", `"NaN"`},
		"half an emoji, from JavaScript": {`"\ud83d"`, `"\ud83d"`},
		"a repeated name":                {`{"a":1,"a":2}`, `{"a":1,"a":2}`},
		"a number that no float holds":   {`1e999`, `1e999`},

		"a word that begins with NaN": {`[NaNa]`, "error: not JSON"},
		"a second value after zeros":  {"{}\x00{}", "error: not JSON"},
		"only a mark":                 {"\ufeff", "error: not JSON"},
		"Latin-1 after a mark":        {"\ufeff\"\xe9\"", "error: not UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := decodeJSON([]byte(c.data))
			expect(t, got, err, c.want)
		})
	}
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e3,"\u00e9\n",null,true]}`, `-`, `01`, `1.`, `"\x"`, "\"\t\"", `[1,]`, `{"a"}`, "\ufeff1", `[NaN,"NaN",-Infinity]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		switch out, err := decodeJSON(data); {
		case errors.Is(err, errTooDeep):
		case json.Valid(data) && utf8.Valid(data):
			expect(t, out, err, string(data))
		case err == nil:
			wellFormed(t, out)
		}
	})
}

func FuzzStringsComeBackUnchanged(f *testing.F) {
	for _, seed := range []string{"", "\xff", "plain, then a \"quote\", a \\ and\n\x00\x1f\x7f 日本語 after eight bytes"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		out, err := decodeString(data)
		if (err == nil) != utf8.Valid(data) {
			t.Fatalf("%q: %v", data, err)
		}
		var back string
		if err == nil && (json.Unmarshal(out, &back) != nil || !bytes.Equal([]byte(back), data)) {
			t.Fatalf("%q became %s", data, out)
		}
	})
}
