package publish_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/publish"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/clienttest"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestInputBecomesRecords(t *testing.T) {
	long := strings.Repeat("x", 3<<20)
	for name, test := range map[string]struct {
		in     publish.Input
		text   string
		want   []string
		refuse string
	}{
		"lines":       {in: publish.Input{Format: publish.Lines}, text: "a\r\n\n b\n" + long + "\nc", want: []string{"- <a>", "- < b>", "- <" + long + ">", "- <c>"}},
		"keys":        {in: publish.Input{Format: publish.Lines, KeySeparator: "::"}, text: "k::v::w\n::\n", want: []string{"<k> <v::w>", "<> <>"}},
		"raw":         {in: publish.Input{Format: publish.Raw, Key: []byte("k")}, text: "a\r\n\nb\n", want: []string{"<k> <a\r\n\nb\n>"}},
		"empty raw":   {in: publish.Input{Format: publish.Raw}, want: []string{"- <>"}},
		"no input":    {in: publish.Input{Format: publish.Lines}},
		"a bad line":  {in: publish.Input{Format: publish.Lines, KeySeparator: ":"}, text: "k:v\n\nv\nk:w\n", want: []string{"<k> <v>"}, refuse: "line 3: it has no key"},
		"broken JSON": {in: publish.Input{Format: publish.JSONLines}, text: `{"value":null}{"value":""}`, refuse: "line 1: there is more"},
		"JSON": {
			in:   publish.Input{Format: publish.JSONLines, Key: []byte("d"), Headers: []record.Header{{Key: "all"}}},
			text: `{"key":"aw==","value":[1],"headers":[{"key":"own","value":""}]}` + "\n" + `{"value":null}`,
			want: []string{"<k> <[1]> own=<> all=-", "<d> - all=-"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testkafka.Start(t))
			test.in.Topic = r.topic
			confirmed := 0
			err := test.in.Copy(t.Context(), r.producer, text(test.text), func(publish.Position) { confirmed++ })
			if test.refuse == "" {
				r.must(err)
			} else {
				clienttest.Says(t, err, test.refuse)
			}
			if r.holds(test.want...); confirmed != len(test.want) {
				t.Errorf("%d records were reported", confirmed)
			}
		})
	}
}

func TestALongInputKeepsItsOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	const lines = 25_000
	next := 0
	in := publish.Input{Format: publish.Lines, Topic: r.topic}
	r.must(in.Copy(t.Context(), r.producer, text(strings.Repeat("v\n", lines)), func(p publish.Position) {
		if next++; p.Line != next || p.Offset != int64(next-1) {
			t.Fatalf("got %+v for line %d", p, next)
		}
	}))
	if next != lines {
		t.Errorf("%d lines were confirmed, want %d", next, lines)
	}
}

func TestALineIsSentWithoutWaitingForTheNextAndAnInterruptIsAnError(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	reader, writer := io.Pipe()
	defer writer.Close()
	go fmt.Fprint(writer, "whole\nhal")
	ctx, interrupt := context.WithCancel(t.Context())
	in := publish.Input{Format: publish.Lines, Topic: r.topic}
	if err := in.Copy(ctx, r.producer, reader, func(publish.Position) { interrupt() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	r.holds("- <whole>")
}
