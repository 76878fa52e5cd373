package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/pushka-sidecar/pushka/internal/render"
)

var columns = []struct {
	metric Metric
	title  string
}{
	{Rate, "Records/s"}, {CPU, "CPU µs/record"}, {AppCPU, "App µs/record"}, {Cores, "% of a core"}, {RSS, "Peak MiB"}, {OwnRSS, "Own MiB"},
	{P50, "p50 ms"}, {P99, "p99 ms"}, {Share, "% delivered"}, {Seconds, "Seconds"},
}

// number keeps three digits, which is more than repeats from run to run.
func number(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	if rounded >= 1000 {
		return humanize.Comma(int64(math.Round(rounded)))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// String gives the figures on one line.
func (f Figures) String() string {
	var parts []string
	for _, c := range columns {
		if x, ok := f[c.metric]; ok {
			parts = append(parts, c.title+" "+number(x))
		}
	}
	return strings.Join(parts, "; ")
}

// A table's first row is its header.
type table [][]string

func figureTable(scenarios []Scenario) table {
	t := table{{"Scenario", "Gateway"}}
	var rows []Row
	for _, s := range scenarios {
		for _, row := range s.Rows {
			t, rows = append(t, []string{s.Name, row.Gateway}), append(rows, row)
		}
	}
	column := func(title string, cell func(Row) string) {
		if slices.ContainsFunc(rows, func(r Row) bool { return cell(r) != "" }) {
			t[0] = append(t[0], title)
			for i, row := range rows {
				t[i+1] = append(t[i+1], cell(row))
			}
		}
	}
	for _, c := range columns {
		column(c.title, func(r Row) string {
			if x, ok := r.Median[c.metric]; ok {
				return number(x)
			}
			return ""
		})
	}
	column("Runs", func(r Row) string {
		if len(r.Errors) > 0 {
			return fmt.Sprintf("%d of %d FAILED", len(r.Errors), len(r.Errors)+len(r.Runs))
		}
		return strconv.Itoa(len(r.Runs))
	})
	return t
}

func targetTable(scenarios []Scenario) table {
	t := table{{"Scenario", "Gateway", "Figure", "Target", "Measured", "Result"}}
	for _, s := range scenarios {
		for _, o := range s.Targets {
			t = append(t, append([]string{s.Name, o.Gateway}, o.cells()...))
		}
	}
	return t
}

func (o Outcome) cells() []string {
	var title string
	for _, c := range columns {
		if c.metric == o.Metric {
			title = c.title
		}
	}
	sign, times, of, result := "≤ ", "×", " "+o.Against, "missed"
	switch {
	case o.Ideal != 0:
		of = " the ideal " + number(o.Ideal)
	case o.Against == "":
		times, of = "", ""
	}
	if o.Metric == Rate {
		sign = "≥ "
	}
	if o.Met {
		result = "met"
	}
	return []string{title, sign + number(o.Bound) + times + of, number(o.Measured) + times, result}
}

func (t table) text(w io.Writer) error {
	aligned := render.NewTable(w)
	for _, row := range t {
		cells := make([]any, len(row))
		for i, cell := range row {
			// An empty cell at the end of a row would end its column.
			cells[i] = cell + " "
		}
		aligned.Row(cells...)
	}
	return aligned.Flush()
}

func (t table) markdown(w io.Writer) error {
	var b strings.Builder
	for i, row := range t {
		b.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			b.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// groups splits the scenarios, which are sorted by group.
func (r *Report) groups() (groups [][]Scenario) {
	for i, s := range r.Scenarios {
		if i == 0 || s.Group != r.Scenarios[i-1].Group {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], s)
	}
	return groups
}

func (r *Report) write(w io.Writer, groups [][]Scenario, format func(table, io.Writer) error) error {
	_, err := fmt.Fprintf(w, "Broker: %s. Machine: %s.\n", r.Broker, r.Machine)
	for _, group := range groups {
		for _, t := range []table{targetTable(group), figureTable(group)} {
			if len(t) > 1 {
				_, blank := fmt.Fprintln(w)
				err = errors.Join(err, blank, format(t, w))
			}
		}
	}
	return err
}

// Text writes each group's targets and figures for a terminal.
func (r *Report) Text(w io.Writer) error { return r.write(w, r.groups(), table.text) }

// Markdown writes the same tables as Text.
func (r *Report) Markdown(w io.Writer) error { return r.write(w, r.groups(), table.markdown) }

// Fill puts each group's tables into a Markdown page, between the lines <!-- bench BROKER GROUP --> and
// <!-- end -->. A group that has no place in the page is left out, and named in the error.
func (r *Report) Fill(page string) (_ string, err error) {
	const end = "<!-- end -->"
	for _, group := range r.groups() {
		begin := fmt.Sprintf("<!-- bench %s %s -->\n", r.Broker, group[0].Group)
		before, rest, _ := strings.Cut(page, begin)
		_, after, ok := strings.Cut(rest, end)
		if !ok {
			err = errors.Join(err, fmt.Errorf("the page has no place for these figures; add the lines %s and %s", strings.TrimSpace(begin), end))
			continue
		}
		var tables strings.Builder
		_ = r.write(&tables, [][]Scenario{group}, table.markdown) // a Builder never fails
		page = before + begin + tables.String() + "\n" + end + after
	}
	return page, err
}
