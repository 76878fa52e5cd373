package publish

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

// FuzzABatchMeansWhatItDoesToEncodingJSON checks only what the parser accepts: it is the stricter of the two.
func FuzzABatchMeansWhatItDoesToEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"records":[{"key":"\u0061w==","value":{"a":[1,"]"]},"timestamp_ms":5,"headers":[{"key":"h","value":null}]},{"value":""}]}`))
	f.Add([]byte(`{"records":[{"key":null,"value": [ ] }]} `))
	f.Add([]byte(`{"records":[{"key":"` + strings.Repeat("a+/9", 40) + `YQ==","value":"` + strings.Repeat("Zz09", 33) + `"}]}`))
	p := new(parser)
	f.Fuzz(func(t *testing.T, data []byte) {
		records, err := p.batch(data)
		if err != nil {
			return
		}
		var batch struct {
			Records []struct{ Key, Value json.RawMessage }
		}
		if err := json.Unmarshal(data, &batch); err != nil || len(batch.Records) != len(records) {
			t.Fatalf("accepted %d records; encoding/json finds %d, %v", len(records), len(batch.Records), err)
		}
		for i, r := range records {
			requireBytes(t, r.Key, batch.Records[i].Key)
			requireBytes(t, r.Value, batch.Records[i].Value)
		}
	})
}

func requireBytes(t *testing.T, got []byte, source json.RawMessage) {
	t.Helper()
	want := []byte(source)
	if len(source) > 0 && source[0] != '{' && source[0] != '[' {
		want = nil
		if err := json.Unmarshal(source, &want); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		t.Errorf("%s was read as %#v, want %#v", source, got, want)
	}
}
