// Package report holds the benchmark's figures, compares them with the targets, and writes them as tables
// and as a chart.
package report

import (
	"maps"
	"slices"
)

// Metric names a figure and its unit.
type Metric string

// The metrics. CPU is user and system time.
const (
	Rate Metric = "records_per_s"
	CPU  Metric = "cpu_us_per_record"
	// AppCPU is what the benchmark's own process used, which is mostly the app.
	AppCPU Metric = "app_cpu_us_per_record"
	// Cores is the gateway's CPU as a percentage of one core.
	Cores Metric = "percent_of_core"
	RSS   Metric = "peak_rss_mib"
	// OwnRSS is the resident memory that is not pages of files, at the end of the measurement.
	OwnRSS Metric = "own_rss_mib"
	P50    Metric = "p50_ms"
	P99    Metric = "p99_ms"
	// Share is the percentage of the backlog that was delivered.
	Share Metric = "percent_delivered"
	// Seconds is how long the measurement lasted.
	Seconds Metric = "seconds"
)

// Figures are what one run measured.
type Figures map[Metric]float64

// Report is everything that one invocation measured.
type Report struct {
	Machine   string     `json:"machine"`
	Broker    string     `json:"broker"`
	Scenarios []Scenario `json:"scenarios"`
}

// Scenario is one kind of work, done by several gateways in turn.
type Scenario struct {
	Name    string    `json:"name"`
	Group   string    `json:"group"`
	Rows    []Row     `json:"gateways"`
	Targets []Outcome `json:"targets,omitempty"`
}

// Row is one gateway's runs.
type Row struct {
	Gateway string `json:"name"`
	// Pushka tells the sidecar from peers and baselines.
	Pushka bool      `json:"pushka"`
	Median Figures   `json:"median"`
	Runs   []Figures `json:"runs"`
	// Errors has a line for each run that failed or broke a promise.
	Errors []string `json:"errors,omitempty"`
}

// Add notes a run that passed its checks.
func (r *Row) Add(run Figures) {
	r.Runs = append(r.Runs, run)
	r.Median = Figures{}
	for metric := range maps.Keys(run) {
		var values []float64
		for _, other := range r.Runs {
			values = append(values, other[metric])
		}
		slices.Sort(values)
		r.Median[metric] = (values[len(values)/2] + values[(len(values)-1)/2]) / 2
	}
}

// Target is a bound on a gateway's median.
type Target struct {
	Gateway string `json:"gateway"`
	Metric  Metric `json:"metric"`
	// Against names a gateway, and Ideal gives a figure, to divide by. With neither, the bound is in the metric's unit.
	Against string  `json:"against,omitempty"`
	Ideal   float64 `json:"ideal,omitempty"`
	// Bound is the least for a Rate, and the most for any other metric.
	Bound float64 `json:"bound"`
}

// Outcome is a target and what was measured.
type Outcome struct {
	Target
	Measured float64 `json:"measured"`
	// Met is false if any run of either gateway failed.
	Met bool `json:"met"`
}

// Judge works out the targets whose gateways were measured.
func (s *Scenario) Judge(targets []Target) {
	for _, t := range targets {
		own, other := s.row(t.Gateway), s.row(t.Against)
		measured, ok := own.Median[t.Metric]
		if !ok || t.Against != "" && other.Median[t.Metric] == 0 {
			continue
		}
		if t.Against != "" {
			measured /= other.Median[t.Metric]
		} else if t.Ideal != 0 {
			measured /= t.Ideal
		}
		met := measured <= t.Bound
		if t.Metric == Rate {
			met = measured >= t.Bound
		}
		s.Targets = append(s.Targets, Outcome{t, measured, met && len(own.Errors)+len(other.Errors) == 0})
	}
}

func (s *Scenario) row(gateway string) Row {
	if i := slices.IndexFunc(s.Rows, func(r Row) bool { return r.Gateway == gateway }); i >= 0 {
		return s.Rows[i]
	}
	return Row{}
}

// Failures counts the runs that failed.
func (r *Report) Failures() (n int) {
	for _, s := range r.Scenarios {
		for _, row := range s.Rows {
			n += len(row.Errors)
		}
	}
	return n
}
