package decode

import (
	"net/http"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/registrytest"
)

// addMoney registers a record of two integers, which have these names in this order.
func (f *fixture) addMoney(subject, first, second string) {
	f.Add(registrytest.Schema{Subject: subject, Text: `{"type":"record","name":"Money","fields":[
		{"name":"` + first + `","type":"int"},{"name":"` + second + `","type":"int"}]}`})
}

// wrapping is a record whose one field has the type that a subject defines.
func wrapping(subject, name, inner, innerSubject string) registrytest.Schema {
	return registrytest.Schema{Subject: subject, Text: recordOf(name, `"`+inner+`"`), References: []registrytest.Reference{{Name: inner, Subject: innerSubject, Version: 1}}}
}

func TestIDsAndReferencesBelongToTheContextOfTheTopicsSubject(t *testing.T) {
	for name, c := range map[string]struct{ before8, byGUID bool }{"by id": {}, "by id, before version 8": {before8: true}, "by GUID": {byGUID: true}} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Before8.Store(c.before8)
			// The three contexts give the same ids, and the same GUID, to schemas that read differently.
			var order registrytest.Schema
			for _, in := range []struct{ context, topic, first, second string }{
				{"", "plain", "cents", "units"}, {":.us:", "sales", "dollars", "cents"}, {":.eu:", "orders", "units", "cents"},
			} {
				f.addMoney(in.context+"money", in.first, in.second)
				f.Add(wrapping(in.context+"line", "Line", "Money", "money"))
				order = wrapping(in.context+in.topic+"-value", "Order", "Line", "line")
				order.ID = f.Add(order)
			}
			value := registrytest.Frame(order.ID, avroOf(1, 2)...)
			if c.byGUID {
				value = append(guidPrefix(order), avroOf(1, 2)...)
			}
			for _, read := range [][2]string{
				{"orders", `{"units":1,"cents":2}`}, {"plain", `{"cents":1,"units":2}`}, {"sales", `{"dollars":1,"cents":2}`},
				{"with.no.subject", `{"cents":1,"units":2}`}, {"orders", `{"units":1,"cents":2}`},
			} {
				got, _, err := f.decoders[Value](t.Context(), &record.Record{Topic: read[0], Value: value})
				expect(t, got, err, `{"a":{"a":`+read[1]+`}}`)
			}
		})
	}
}

func TestAKeyHasASubjectOfItsOwn(t *testing.T) {
	f := newFixture(t)
	f.addMoney(":.keys:orders-key", "k", "l")
	f.addMoney(":.values:orders-value", "v", "w")
	r := &record.Record{Topic: "orders", Key: registrytest.Frame(1, avroOf(1, 2)...), Value: registrytest.Frame(1, avroOf(3, 4)...)}
	for part, want := range map[Part]string{Key: `{"k":1,"l":2}`, Value: `{"v":3,"w":4}`} {
		got, _, err := f.decoders[part](t.Context(), r)
		expect(t, got, err, want)
	}
}

func TestAReferenceThatNamesAContextPassesItOn(t *testing.T) {
	f := newFixture(t)
	f.addMoney(":.eu:money", "wrong", "context")
	f.addMoney(":.shared:money", "units", "cents")
	f.Add(wrapping(":.shared:line", "Line", "Money", "money"))
	id := f.Add(wrapping(":.eu:orders-value", "Order", "Line", ":.shared:line"))
	got, err := f.decode(t.Context(), registrytest.Frame(id, avroOf(1, 2)...))
	expect(t, got, err, `{"a":{"a":{"units":1,"cents":2}}}`)
}

func TestAGUIDInOneContextNeedsNoSubject(t *testing.T) {
	f := newFixture(t)
	f.addMoney("money", "cents", "units")
	f.addMoney(":.eu:money", "units", "cents")
	order := wrapping(":.eu:shop.Order", "Order", "Money", "money")
	f.Add(order)
	got, err := f.decode(t.Context(), append(guidPrefix(order), avroOf(1, 2)...))
	expect(t, got, err, `{"a":{"units":1,"cents":2}}`)
}

func TestARegistryThatInsistsOnTheSubjectIsAskedWithoutIt(t *testing.T) {
	f := newFixture(t)
	f.Fail(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("subject") {
			registrytest.Answer(404, `{"error_code":40401}`)(w, r)
		} else {
			registrytest.Answer(200, `{"schema":"\"int\""}`)(w, r)
		}
	})
	got, err := f.decode(t.Context(), registrytest.Frame(1, avroOf(7)...))
	expect(t, got, err, "7")
}
