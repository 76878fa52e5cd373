package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/test/bench/app"
	"github.com/pushka-sidecar/pushka/test/bench/report"
)

func (t *trial) listLetters(ctx context.Context) (report.Figures, error) {
	figures, err := t.overLetters(ctx, "dlq", "list")
	if err != nil {
		return nil, err
	}
	// Each letter's line names the topic that it came from.
	if listed := strings.Count(t.process.output(), t.records.topic); listed < t.records.Records {
		return nil, fmt.Errorf("%d of %d dead letters were listed", listed, t.records.Records)
	}
	return figures, nil
}

func (t *trial) redriveLetters(ctx context.Context) (report.Figures, error) {
	figures, err := t.overLetters(ctx, "dlq", "redrive")
	if err != nil {
		return nil, err
	}
	return figures, t.app.Audit(app.All).Check(t.records.topic, t.gateway.order, nil)
}

// overLetters fills the group's dead-letter topic, and measures a command from its start to its exit.
func (t *trial) overLetters(ctx context.Context, command ...string) (report.Figures, error) {
	source, err := t.emptyTopic(ctx, t.scaled(t.scenario.load))
	if err != nil {
		return nil, err
	}
	defer t.broker.deleteTopic(ctx, source.topic)
	if err := t.writeLetters(ctx, source); err != nil {
		return nil, err
	}
	defer t.broker.deleteTopic(ctx, t.deadLetters)
	if err := t.launch(ctx, source, command...); err != nil {
		return nil, err
	}
	start, peak := t.read(0), 0.0
	err = t.await(ctx, "the command to end", startPatience, func() (bool, int64) {
		peak = max(peak, t.process.peakRSS())
		return !t.process.running(), t.app.Acked()
	})
	if err != nil {
		return nil, err
	}
	if t.process.err != nil {
		return nil, fmt.Errorf("pushka %s: %w", strings.Join(command, " "), t.process.err)
	}
	// The CPU clock went with the process.
	end, state := t.read(int64(source.Records)), t.process.cmd.ProcessState
	start.cpu, end.cpu = 0, state.UserTime()+state.SystemTime()
	figures := end.since(start)
	figures[report.RSS] = peak
	return figures, nil
}

func (t *trial) writeLetters(ctx context.Context, source *backlog) error {
	if err := t.broker.createTopic(ctx, t.deadLetters, source.Partitions); err != nil {
		return err
	}
	return source.Produce(ctx, t.broker.bulk, t.deadLetters, source.Records, func(n int, r *kgo.Record) {
		for _, h := range [][2]string{
			{dlq.HeaderVersion, "1"}, {dlq.HeaderTopic, source.topic}, {dlq.HeaderPartition, strconv.Itoa(int(r.Partition))},
			{dlq.HeaderOffset, strconv.FormatInt(source.Offset(n), 10)}, {dlq.HeaderTimestamp, "0"}, {dlq.HeaderGroup, t.group},
			{dlq.HeaderAttempts, "8"}, {dlq.HeaderCause, "exhausted"}, {dlq.HeaderReason, "warehouse " + strconv.Itoa(n%10) + " is closed"},
		} {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
		}
	})
}
