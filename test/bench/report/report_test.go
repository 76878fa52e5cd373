package report_test

import (
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/test/bench/report"
)

func row(name string, rates ...float64) report.Row {
	r := report.Row{Gateway: name}
	for _, rate := range rates {
		r.Add(report.Figures{report.Rate: rate, report.CPU: 1e6 / rate})
	}
	return r
}

func TestThePageGetsMediansAndAVerdictForEachMeasuredTarget(t *testing.T) {
	broken := row("broken", 90_000)
	broken.Errors = []string{"lost a record"}
	s := report.Scenario{Name: "backlog", Group: "targets", Rows: []report.Row{row("ours", 90_000, 10_000, 40_000), row("peer", 20_000), broken}}
	s.Judge([]report.Target{
		{Gateway: "ours", Metric: report.Rate, Against: "peer", Bound: 2},
		{Gateway: "ours", Metric: report.CPU, Against: "peer", Bound: 0.4},
		{Gateway: "ours", Metric: report.Rate, Ideal: 50_000, Bound: 0.9},
		{Gateway: "ours", Metric: report.CPU, Bound: 30},
		{Gateway: "ours", Metric: report.Rate, Against: "absent", Bound: 1},
		{Gateway: "broken", Metric: report.Rate, Against: "peer", Bound: 1},
	})
	results := report.Report{Machine: "2 cores", Broker: "kfake", Scenarios: []report.Scenario{s}}
	page, err := results.Fill("before\n<!-- bench kfake targets -->\nstale\n<!-- end -->\nafter\n")
	const want = `before
<!-- bench kfake targets -->
Broker: kfake. Machine: 2 cores.

| Scenario | Gateway | Figure | Target | Measured | Result |
|---|---|---|---|---|---|
| backlog | ours | Records/s | ≥ 2× peer | 2× | met |
| backlog | ours | CPU µs/record | ≤ 0.4× peer | 0.5× | missed |
| backlog | ours | Records/s | ≥ 0.9× the ideal 50,000 | 0.8× | missed |
| backlog | ours | CPU µs/record | ≤ 30 | 25 | met |
| backlog | broken | Records/s | ≥ 1× peer | 4.5× | missed |

| Scenario | Gateway | Records/s | CPU µs/record | Runs |
|---|---|---|---|---|
| backlog | ours | 40,000 | 25 | 3 |
| backlog | peer | 20,000 | 50 | 1 |
| backlog | broken | 90,000 | 11.1 | 1 of 2 FAILED |

<!-- end -->
after
`
	if err != nil || page != want {
		t.Errorf("Fill returned %v and\n%s\nwant\n%s", err, page, want)
	}
	if page, err := results.Fill("no markers"); page != "no markers" || err == nil || !strings.Contains(err.Error(), "<!-- bench kfake targets -->") {
		t.Errorf("without markers, Fill returned %q and %v", page, err)
	}
}
