package render

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
)

// Table lines up rows in columns. It holds them until Flush.
type Table struct{ w *tabwriter.Writer }

// NewTable starts a table. Without a header it is a plain list of aligned rows.
func NewTable(w io.Writer, header ...any) *Table {
	t := &Table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(header) > 0 {
		t.Row(header...)
	}
	return t
}

// Row adds a row. Each cell is printed as by fmt and passed through Text.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Text(fmt.Sprint(cell))
	}
	_, _ = io.WriteString(t.w, strings.TrimRight(strings.Join(texts, "\t"), "\t")+"\n") // Flush reports a broken writer
}

// Flush writes the rows added so far. Later rows are lined up afresh.
func (t *Table) Flush() error { return t.w.Flush() }

// JSON writes v as one line of JSON. The characters that Text escapes are escaped here too, which
// changes no value.
func JSON(w io.Writer, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	var b strings.Builder
	for _, r := range string(data) {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, b.String())
	return err
}
