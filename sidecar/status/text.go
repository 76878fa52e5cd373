package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// Text lays the report out for a terminal. Each subscription ends with its diagnosis.
func (r Report) Text() string {
	var blocks []string
	for _, v := range r.Subscriptions {
		blocks = append(blocks, v.figures(), v.partitions(), v.heldKeys(), v.troubled(), v.hotKeys(), v.diagnosis())
	}
	return strings.Join(slices.DeleteFunc(blocks, func(block string) bool { return block == "" }), "\n")
}

// table returns "" if there are no rows.
func table(rows [][]any, header ...any) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	t := render.NewTable(&b, header...)
	for _, row := range rows {
		t.Row(row...)
	}
	_ = t.Flush() // a Builder never fails
	return b.String()
}

func (v *View) figures() string {
	app := cmp.Or(v.AppTrouble(), string(v.Health))
	latency := "no recent answers"
	if v.Rates.P50 > 0 {
		latency = fmt.Sprintf("p50 %s, p99 %s", render.Duration(v.Rates.P50), render.Duration(v.Rates.P99))
	}
	return table([][]any{
		{"Subscription", fmt.Sprintf("%s, %s (group %s, %s mode, ordering: %s)", v.Name, v.Phase, v.Group, v.Mode, v.Ordering)},
		{"App", app},
		{"Rate", fmt.Sprintf("%s records/s finished, %s deliveries/s failed", humanize.CommafWithDigits(v.Rates.Finished, 1), humanize.CommafWithDigits(v.Rates.Failed, 1))},
		{"Lag", fmt.Sprintf("%s on %s", render.Count(v.TotalLag), render.Plural(len(v.Partitions), "partition"))},
		{"Latency", latency},
		{"In flight", fmt.Sprintf("%d of a limit of %d (max %d)", v.InFlight, v.Limit, v.Max)},
		{"In memory", fmt.Sprintf("%s ready, %s behind their keys, %s in backoff", render.Count(v.Ready), render.Count(v.Waiting), render.Count(v.Backoff))},
		{"Buffer", fmt.Sprintf("%s of %s", size(v.BufferBytes), size(v.BufferLimit))},
		{"Acked", render.Count(v.Verdicts[dispatcher.Ack.String()])},
		{"Dead letters", byCause(v.DeadLetters)},
		{"Held keys", fmt.Sprintf("%s, with %s", render.Count(v.Held.Keys), render.Plural(v.Held.Letters, "letter"))},
		{"Skipped", byCause(v.Skipped)},
		{"Forwarded", render.Count(v.Forwarded)},
	})
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func byCause(counts map[record.Cause]uint64) string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %s", render.Count(counts[cause]), cause))
	}
	return cmp.Or(strings.Join(parts, ", "), "0")
}

func (v *View) partitions() string {
	var rows [][]any
	for _, p := range v.Partitions {
		age, state := "-", "running"
		if p.OldestAge > 0 {
			age = render.Duration(p.OldestAge)
		}
		if p.Paused {
			state = "paused"
		} else if p.Full {
			state = "buffer full"
		}
		rows = append(rows, []any{label(p.Topic, p.Partition), p.Offset, p.End, p.Lag, age, state})
	}
	return table(rows, "PARTITION", "OFFSET", "END", "LAG", "OLDEST", "STATE")
}

func (v *View) troubled() string {
	var rows [][]any
	for _, t := range v.Troubled {
		rows = append(rows, []any{recordName(t.Trouble), t.KeyText, t.State, t.Attempts, render.Duration(t.For), t.Behind, t.Reason})
	}
	return table(rows, "FAILING OR SLOW", "KEY", "STATE", "ATTEMPTS", "FOR", "BEHIND", "REASON")
}

func label(topic string, partition int32) string {
	return record.TopicPartition{Topic: topic, Partition: partition}.String()
}

func recordName(t dispatcher.Trouble) string {
	return fmt.Sprintf("%s/%d", label(t.Topic, t.Partition), t.Offset)
}

func (v *View) hotKeys() string {
	var rows [][]any
	for _, k := range v.HotKeys {
		rows = append(rows, []any{k.KeyText, label(k.Topic, k.Partition), fmt.Sprintf("%.1f%%", 100*k.Share), k.Waiting})
	}
	return table(rows, "HOTTEST KEY", "PARTITION", "SHARE", "WAITING")
}

func (v *View) diagnosis() string {
	if len(v.Diagnosis) == 0 {
		return table([][]any{{"Diagnosis", "Nothing found wrong. " + v.Summary}})
	}
	var rows [][]any
	for _, f := range v.Diagnosis {
		rows = append(rows, []any{"Diagnosis", f.Problem}, []any{"  Remedy", f.Remedy})
		if f.Command != "" {
			rows = append(rows, []any{"  Run", f.Command})
		}
	}
	return table(rows)
}
