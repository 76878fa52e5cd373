package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/stages"
)

// view prints dead letters as they are read, so that their number does not matter.
type view interface {
	letter(e *dlq.Entry) error
	end(topic string, summary *dlq.Summary, passed dlq.Passed) error
}

func listView(asJSON, onlySummary, narrowed bool) view {
	switch {
	case asJSON && onlySummary:
		return newJSONView(nil)
	case asJSON:
		return newJSONView(letterHeading)
	}
	return &tableView{out: bufio.NewWriter(os.Stdout), onlySummary: onlySummary, narrowed: narrowed}
}

const (
	rowsAtOnce     = 1000
	reasonsInTable = 20
	reasonInRow    = 100
)

type tableView struct {
	out         *bufio.Writer
	onlySummary bool
	// narrowed says that the total is not that of the whole topic.
	narrowed bool
	table    *render.Table
	rows     int
}

func (v *tableView) letter(e *dlq.Entry) error {
	if v.onlySummary {
		return nil
	}
	if v.table == nil {
		v.table = render.NewTable(v.out, "LETTER", "WRITTEN", "STATE", "SOURCE", "KEY", "CAUSE", "ATTEMPTS", "REASON")
	}
	v.table.Row(e.Position(), e.Written.UTC().Format(time.RFC3339), e.State, render.Cut(e.Source().String(), 300),
		render.Key(e.Record.Key), render.Cut(string(e.Cause), reasonInRow), e.Attempts, render.Cut(e.Reason, reasonInRow))
	if v.rows++; v.rows%rowsAtOnce == 0 {
		return v.table.Flush()
	}
	return nil
}

// end leaves errors to the last Flush, which reports the first.
func (v *tableView) end(topic string, summary *dlq.Summary, passed dlq.Passed) error {
	if v.table != nil {
		_ = v.table.Flush()
		fmt.Fprintln(v.out)
	}
	if reasons := summary.Reasons(); len(reasons) > 0 {
		table := render.NewTable(v.out, "PENDING", "REDRIVEN", "CAUSE", "REASON")
		for _, r := range reasons[:min(len(reasons), reasonsInTable)] {
			table.Row(render.Count(r.Pending), render.Count(r.Redriven), r.Cause, r.Text)
		}
		if more := len(reasons) - reasonsInTable; more > 0 {
			table.Row("", "", "", fmt.Sprintf("and %s more, which --json lists", render.Count(more)))
		}
		_ = table.Flush()
		fmt.Fprintln(v.out)
	}
	noun := "dead letter"
	if v.narrowed {
		noun = "matching dead letter"
	}
	fmt.Fprintf(v.out, "%s in %s: %s pending, %s redriven",
		render.Plural(summary.Total(), noun), topic, render.Count(summary.Pending), render.Count(summary.Redriven))
	if summary.Discarded > 0 {
		fmt.Fprintf(v.out, ", %s discarded", render.Count(summary.Discarded))
	}
	fmt.Fprintln(v.out, ".")
	defer printPassed(passed)
	return v.out.Flush()
}

func printPassed(passed dlq.Passed) {
	if passed.Others > 0 {
		fmt.Printf("Left alone: %s of other groups or topics.\n", render.Plural(passed.Others, "letter"))
	}
	if passed.Invalid > 0 {
		fmt.Printf("Left alone: %s that cannot be read as a dead letter.\n", render.Plural(passed.Invalid, "record"))
	}
}

func printLeft(out io.Writer, left dlq.Left) {
	if left.Overtaken > 0 {
		fmt.Fprintf(out, "Left pending: %s, whose keys have since gone on. --overtaken sends them all the same, and pushka dlq discard gives them up.\n",
			render.Plural(left.Overtaken, "overtaken letter"))
	}
	if left.Behind > 0 {
		fmt.Fprintf(out, "Left pending: %s of held keys, behind an earlier letter that the flags leave out.\n", render.Plural(left.Behind, "letter"))
	}
}

// decodingView decodes letters for another view, as far as it can.
type decodingView struct {
	view
	// decoder is nil if there is nothing to decode, or once the registry has kept it waiting.
	decoder *stages.Stages
}

func (v *decodingView) letter(e *dlq.Entry) error {
	if v.decoder != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if v.decoder.Apply(ctx, []*record.Record{e.Record}) != nil {
			v.decoder = nil
		}
	}
	return v.view.letter(e)
}

type showView struct{}

func (showView) letter(e *dlq.Entry) error {
	const layout = "2006-01-02T15:04:05.000Z07:00"
	table := render.NewTable(os.Stdout)
	table.Row("Letter", e.Position())
	table.Row("State", e.State)
	table.Row("Written", e.Written.UTC().Format(layout))
	table.Row("Source", e.Source())
	if e.Record.TimestampMs > 0 {
		table.Row("Timestamp", time.UnixMilli(e.Record.TimestampMs).UTC().Format(layout))
	}
	table.Row("Cause", e.Cause)
	table.Row("Attempts", e.Attempts)
	table.Row("Reason", e.Reason)
	table.Row("Key", quotedOrNull(e.Record.Key))
	for _, h := range e.Record.Headers {
		table.Row("Header", strconv.Quote(h.Key)+" = "+quotedOrNull(h.Value))
	}
	if value, _ := e.Record.AppValue(); value == nil {
		table.Row("Value", "null (a tombstone)")
	} else {
		table.Row("Size", render.Plural(len(e.Record.Value), "byte"))
		table.Row("Value", string(value))
	}
	defer fmt.Println()
	return table.Flush()
}

func (showView) end(topic string, summary *dlq.Summary, passed dlq.Passed) error {
	if summary.Total() == 0 {
		fmt.Printf("No such dead letters in %s.\n", topic)
	}
	printPassed(passed)
	return nil
}

func quotedOrNull(b []byte) string {
	if b == nil {
		return "null"
	}
	return strconv.Quote(string(b))
}

// jsonView prints one object, with a line for each letter.
type jsonView struct {
	out *bufio.Writer
	// form is nil to leave the letters out.
	form  func(*dlq.Entry) map[string]any
	begun bool
}

func newJSONView(form func(*dlq.Entry) map[string]any) *jsonView {
	v := &jsonView{out: bufio.NewWriter(os.Stdout), form: form}
	fmt.Fprintln(v.out, `{"letters":[`)
	return v
}

func (v *jsonView) letter(e *dlq.Entry) error {
	if v.form == nil {
		return nil
	}
	if v.begun {
		fmt.Fprint(v.out, ",")
	}
	v.begun = true
	return render.JSON(v.out, v.form(e))
}

func (v *jsonView) end(topic string, summary *dlq.Summary, passed dlq.Passed) error {
	fmt.Fprint(v.out, `],"summary":`)
	err := render.JSON(v.out, struct {
		Topic string `json:"topic"`
		dlq.Count
		dlq.Passed
		Reasons []*dlq.Reason `json:"reasons"`
	}{topic, summary.Count, passed, summary.Reasons()})
	if err != nil {
		return err
	}
	fmt.Fprintln(v.out, "}")
	return v.out.Flush()
}

func letterHeading(e *dlq.Entry) map[string]any {
	return withBytes("key", e.Record.Key, map[string]any{
		"partition": e.Partition, "offset": e.Offset, "written": e.Written.UTC(), "state": e.State, "source": e.Source(),
		"timestamp_ms": e.Record.TimestampMs, "cause": e.Cause, "attempts": e.Attempts, "reason": e.Reason, "holds_key": e.Held(),
	})
}

func wholeLetter(e *dlq.Entry) map[string]any {
	letter := withBytes("value", e.Record.Value, letterHeading(e))
	letter["headers"] = headersJSON(e.Record.Headers)
	if value, decoded := e.Record.AppValue(); decoded {
		letter["decoded_value"] = json.RawMessage(value)
	}
	return letter
}

func headersJSON(headers []record.Header) []map[string]any {
	list := make([]map[string]any, len(headers))
	for i, h := range headers {
		list[i] = withBytes("value", h.Value, withBytes("key", append([]byte{}, h.Key...), map[string]any{}))
	}
	return list
}

// withBytes adds bytes to an object: under their name if they are text or null, and otherwise in base64.
func withBytes(name string, b []byte, object map[string]any) map[string]any {
	switch {
	case b == nil:
		object[name] = nil
	case utf8.Valid(b):
		object[name] = string(b)
	default:
		object[name+"_base64"] = b
	}
	return object
}

// meter shows a redrive's progress on standard error: in place on a terminal, and otherwise a line now and then.
type meter struct {
	inPlace bool
	next    time.Time
}

func newMeter() *meter { return &meter{inPlace: isTerminal(os.Stderr)} }

func (m *meter) show(p dlq.Progress) {
	line := fmt.Sprintf("Read %s of %s: %s", render.Count(p.Read), render.Count(p.Total), outcome(p))
	if p.Waiting != "" {
		line += "; " + render.Cut(render.Text(p.Waiting), reasonInRow)
	}
	if m.inPlace {
		// Wrapping is off for the line, so that returning to its start always works.
		fmt.Fprint(os.Stderr, "\x1b[?7l\x1b[K", line, "\x1b[?7h\r")
	} else if time.Now().After(m.next) {
		m.next = time.Now().Add(5 * time.Second)
		fmt.Fprintln(os.Stderr, line)
	}
}

func (m *meter) clear() {
	if m.inPlace {
		fmt.Fprint(os.Stderr, "\x1b[K")
	}
}

// found counts the letters that a redrive has taken up.
func found(p dlq.Progress) int64 {
	return p.Acked + p.FailedAgain + p.Forwarded + p.Skipped + p.Released + p.StillHeld + p.Overtaken + p.Behind
}

// lastWord sums a redrive up. Flags that chose nothing must not look like a queue that is now empty.
func lastWord(p dlq.Progress, filter dlq.Filter, err error) string {
	filter.Pending = false
	switch {
	case err != nil || found(p) > 0:
		return "Redriven: " + outcome(p) + "."
	case filter.Narrows():
		return "Nothing was sent: no pending letter fits the flags. See pushka dlq list --pending."
	}
	return "Nothing was sent: no letter is pending."
}

func outcome(p dlq.Progress) string {
	text := fmt.Sprintf("%s acked, %s dead-lettered again", render.Count(p.Acked), render.Count(p.FailedAgain))
	if p.Forwarded > 0 {
		text += ", " + render.Count(p.Forwarded) + " forwarded"
	}
	if p.Released > 0 {
		text += ", " + render.Count(p.Released) + " of held keys delivered by their sidecars"
	}
	if p.StillHeld > 0 {
		text += ", " + render.Plural(p.StillHeld, "key") + " failed again and still held"
	}
	if p.Skipped > 0 {
		text += ", " + render.Count(p.Skipped) + " skipped by a rule and still pending"
	}
	return text
}
