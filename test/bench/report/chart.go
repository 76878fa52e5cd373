package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	margin, labelWidth, panelWidth, longestBar = 16, 190, 290, 215
	headHeight, rowHeight, barHeight           = 62, 22, 15
)

// Chart draws a scenario as SVG: a row for each gateway, fastest first, with bars for its rate and its CPU.
func (r *Report) Chart(s Scenario) string {
	rows := slices.DeleteFunc(slices.Clone(s.Rows), func(row Row) bool { return row.Median[Rate] == 0 || len(row.Errors) > 0 })
	slices.SortStableFunc(rows, func(a, b Row) int { return int(b.Median[Rate] - a.Median[Rate]) })

	var svg strings.Builder
	text := func(x, y int, attributes, words string) {
		fmt.Fprintf(&svg, `<text x="%d" y="%d"%s>%s</text>`+"\n", x, y, attributes, html.EscapeString(words))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" fill="#1f2328">`+"\n",
		labelWidth+2*panelWidth+margin, headHeight+len(rows)*rowHeight+margin)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	text(margin, 22, ` fill="#59636e"`, fmt.Sprintf("%s, on %s; %s", s.Name, r.Broker, r.Machine))
	for i, row := range rows {
		text(labelWidth-8, headHeight+i*rowHeight+12, ` text-anchor="end"`, row.Gateway)
	}
	for panel, p := range []struct {
		metric Metric
		title  string
	}{{Rate, "Records a second"}, {CPU, "Gateway CPU per record, µs (less is better)"}} {
		left, most := labelWidth+panel*panelWidth, 0.0
		for _, row := range rows {
			most = max(most, row.Median[p.metric])
		}
		text(left, headHeight-12, ` font-weight="bold"`, p.title)
		for i, row := range rows {
			top, length, colour := headHeight+i*rowHeight, max(1, int(longestBar*row.Median[p.metric]/most)), "#afb8c1"
			if row.Pushka {
				colour = "#0969da"
			}
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", left, top, length, barHeight, colour)
			text(left+length+5, top+12, "", number(row.Median[p.metric]))
		}
	}
	return svg.String() + "</svg>\n"
}
