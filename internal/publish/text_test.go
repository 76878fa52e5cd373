package publish_test

import (
	"testing"

	"github.com/pushka-sidecar/pushka/internal/publish"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestTextIsStoredAsItIsWhereverBase64IsTaken(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	const record = `{"key_text":"12345678","value_text":"caf\u00e9 \"1\"","headers":[{"key":"h","value_text":"true"},{"key":"e","value_text":""}]}`
	r.post(200, "positions", r.topic+"/batch", text(`{"records":[`+record+`,{"key_text":"","value":{"n":1}},{"key_text":null,"value_text":null}]}`))
	in := publish.Input{Format: publish.JSONLines, Topic: r.topic}
	r.must(in.Copy(t.Context(), r.producer, text(record), func(publish.Position) {}))
	for bad, say := range map[string]string{
		`{"key":"order-17","value":null}`:          "use key_text",
		`{"key":"","key_text":"a","value":null}`:   "give one of the two",
		`{"value_text":"a","value":null}`:          "give one of the two",
		`{"key_text":12345678,"value":null}`:       "expected a string",
		`{"value_text":{"n":1}}`:                   "expected a string",
		`{"value_text":"half a character \ud83d"}`: "value_text",
	} {
		r.post(400, say, r.topic+"/batch", text(`{"records":[`+bad+`]}`))
	}
	const stored = `<12345678> <café "1"> h=<true> e=<>`
	r.holds(stored, `<> <{"n":1}>`, "- -", stored)
}
