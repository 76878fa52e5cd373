package httpwire_test

import (
	"net/http"
	"reflect"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/record/httpwire"
)

func FuzzWhatIsDeliveredCanBePublished(f *testing.F) {
	f.Add("a+b c%", "x=&y", "\xff\n界", false)
	f.Add("\xff", "", "", true)
	f.Add("", " ", "", false)
	f.Fuzz(func(t *testing.T, key, name, value string, null bool) {
		encoded, header := httpwire.AppendKey(nil, []byte(key))
		if got, err := httpwire.ParseKey(http.Header{header: {string(encoded)}}); err != nil || got == nil || string(got) != key {
			t.Errorf("the key came back as %#v, %v", got, err)
		}
		headers := []record.Header{{Key: name, Value: []byte(value)}, {Key: name, Value: []byte{}}}
		if null {
			headers[0].Value = nil
		}
		if got, err := httpwire.ParseHeaders(string(httpwire.AppendHeaders(nil, headers))); err != nil || !reflect.DeepEqual(got, headers) {
			t.Errorf("the headers came back as %#v, %v", got, err)
		}
	})
}
