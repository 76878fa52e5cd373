package publish

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzABatchMeansWhatItDoesToEncodingJSON checks only what the parser accepts: it is the stricter of the two.
func FuzzABatchMeansWhatItDoesToEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"records":[{"key":"\u0061w==","value":{"a":[1,"]"]},"timestamp_ms":5,"headers":[{"key":"h","value":null}]},{"value":""}]}`))
	f.Add([]byte(`{"records":[{"key":null,"value": [ ] }]} `))
	f.Add([]byte(`{"records":[{"key":"` + strings.Repeat("a+/9", 40) + `YQ==","value":"` + strings.Repeat("Zz09", 33) + `"}]}`))
	f.Add([]byte(`{"records":[{"key_text":"12345678","value_text":"\u00e9\n"},{"key_text":"","value_text":null}]}`))
	p := new(parser)
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := p.batch(data)
		if err != nil {
			return
		}
		var batch struct {
			Records []struct {
				Key, Value json.RawMessage
				KeyText    json.RawMessage `json:"key_text"`
				ValueText  json.RawMessage `json:"value_text"`
			}
		}
		if err := json.Unmarshal(data, &batch); err != nil || len(batch.Records) != len(records) {
			t.Fatalf("accepted %d records; encoding/json finds %d, %v", len(records), len(batch.Records), err)
		}
		for i, r := range records {
			requireBytes(t, r.Key, batch.Records[i].Key, batch.Records[i].KeyText)
			requireBytes(t, r.Value, batch.Records[i].Value, batch.Records[i].ValueText)
		}
	})
}

func requireBytes(t *testing.T, got []byte, source, text json.RawMessage) {
	t.Helper()
	want := []byte(source)
	if len(source) > 0 && source[0] != '{' && source[0] != '[' {
		want = nil
		if err := json.Unmarshal(source, &want); err != nil {
			t.Fatal(err)
		}
	}
	if len(text) > 0 && text[0] == '"' {
		var s string
		if err := json.Unmarshal(text, &s); err != nil {
			t.Fatal(err)
		}
		// encoding/json replaces the bytes that are not UTF-8, and the parser keeps them.
		if want = []byte(s); !utf8.Valid(text) {
			want = text[1 : len(text)-1]
		}
	}
	if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		t.Errorf("%s was read as %#v, want %#v", source, got, want)
	}
}
