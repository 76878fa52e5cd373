package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/dlq"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/stages"
	"github.com/pushka-sidecar/pushka/ops/group"
	"github.com/pushka-sidecar/pushka/sidecar/keeper"
)

type dlqCmd struct {
	List    dlqListCmd    `cmd:"" help:"List the dead letters, and sum them up by reason."`
	Show    dlqShowCmd    `cmd:"" help:"Print dead letters whole: origin, reason, headers and value."`
	Redrive dlqRedriveCmd `cmd:"" help:"Send pending dead letters to the app again."`
	Discard dlqDiscardCmd `cmd:"" help:"Give pending dead letters up, and release the keys that they hold."`
}

// letterFlags choose a subscription's dead letters.
type letterFlags struct {
	source
	Letter string         `arg:"" optional:"" help:"Only this letter: its PARTITION/OFFSET, or its record's TOPIC/PARTITION/OFFSET."`
	Since  string         `placeholder:"TIME" help:"Only those dead-lettered since then: 2026-01-02T15:04:05Z, or a span such as 1h."`
	Cause  []record.Cause `enum:"exhausted,rejected,crashed,undecodable,too_large,rule,operator,held" help:"Only those with these causes: ${enum}."`
	Key    *string        `placeholder:"KEY" help:"Only those with this Kafka key."`
	JSON   bool           `help:"Print JSON."`
}

// letters is what the flags chose. Its cluster must be closed.
type letters struct {
	*dlq.Queue
	cluster *kafkaclient.Cluster
	cfg     *config.Config
	sub     *config.Subscription
	filter  dlq.Filter
}

func (f *letterFlags) open(n need, log *slog.Logger) (*letters, error) {
	l := &letters{filter: dlq.Filter{Causes: f.Cause}}
	var err error
	if f.Key != nil {
		l.filter.Key = append([]byte{}, *f.Key...)
	}
	if f.Since != "" {
		if l.filter.Since, err = render.ParseTime(f.Since, time.Now()); err != nil {
			return nil, usagef("--since: %w", err)
		}
	}
	if f.Letter != "" {
		if l.filter.At, err = parseLetter(f.Letter); err != nil {
			return nil, err
		}
	}
	if l.cfg, l.sub, err = f.loadOne(n); err != nil {
		return nil, err
	}
	if l.cluster, err = connect(dlq.ClientSettings(l.cfg.Kafka), log); err != nil {
		return nil, err
	}
	l.Queue = dlq.NewQueue(l.cluster, l.sub, keeper.Commits(l.cluster, l.sub.Group), log)
	return l, nil
}

func parseLetter(text string) (*dlq.Position, error) {
	if tp, offset, ok := parsePosition(text); ok {
		return &dlq.Position{Topic: tp.Topic, Partition: tp.Partition, Offset: offset}, nil
	}
	return nil, usagef("%q names no dead letter: write PARTITION/OFFSET or TOPIC/PARTITION/OFFSET, as pushka dlq list does", text)
}

// print passes the chosen letters to a view, and ends it with their summary.
func (l *letters) print(ctx context.Context, v view) error {
	return l.printFrom(v, func(visit func(*dlq.Entry) error) (dlq.Passed, error) { return l.Read(ctx, l.filter, visit) })
}

// preview prints the letters that a command would act on.
func (l *letters) preview(asJSON bool, read func(visit func(*dlq.Entry) error) (dlq.Left, dlq.Passed, error)) error {
	defer fmt.Fprintln(os.Stderr, "Dry run: nothing was sent or changed.")
	return l.printFrom(listView(asJSON, false, true), func(visit func(*dlq.Entry) error) (dlq.Passed, error) {
		left, passed, err := read(visit)
		printLeft(os.Stderr, left)
		return passed, err
	})
}

func (l *letters) printFrom(v view, read func(visit func(*dlq.Entry) error) (dlq.Passed, error)) error {
	var summary dlq.Summary
	passed, err := read(func(e *dlq.Entry) error {
		summary.Add(e)
		return v.letter(e)
	})
	if err != nil {
		return err
	}
	if err := l.missing(summary.Total()); err != nil {
		return err
	}
	return v.end(l.sub.DeadLetter.Topic, &summary, passed)
}

// missing is the error for a letter that was named, if none was found.
func (l *letters) missing(found int64) error {
	if l.filter.At == nil || found > 0 {
		return nil
	}
	kind := "dead letter"
	if l.filter.Pending {
		kind = "pending dead letter"
	}
	return fmt.Errorf("group %q has no %s %s in topic %q that fits the flags; see pushka dlq list", l.sub.Group, kind, l.filter.At, l.sub.DeadLetter.Topic)
}

type dlqListCmd struct {
	letterFlags
	Pending bool `help:"Only those that have been neither redriven nor discarded."`
	Summary bool `help:"Print only the summary."`
}

func (c *dlqListCmd) Run(ctx context.Context, log *slog.Logger) error {
	l, err := c.open(needGroup, log)
	if err != nil {
		return err
	}
	defer l.cluster.Close()
	l.filter.Pending = c.Pending
	return l.print(ctx, listView(c.JSON, c.Summary, l.filter.Narrows()))
}

type dlqShowCmd struct{ letterFlags }

func (c *dlqShowCmd) Run(ctx context.Context, log *slog.Logger) error {
	l, err := c.open(needGroup, log)
	if err != nil {
		return err
	}
	defer l.cluster.Close()
	decoder, err := stages.New(&config.Subscription{Name: l.sub.Name, Decode: l.sub.Decode}, log)
	if err != nil {
		return usageError{err}
	}
	v := &decodingView{view: showView{}, decoder: decoder}
	if c.JSON {
		v.view = newJSONView(wholeLetter)
	}
	return l.print(ctx, v)
}

type dlqRedriveCmd struct {
	letterFlags
	Overtaken bool `help:"Also those whose key has since gone on: the app gets an old record after newer ones."`
	DryRun    bool `help:"List what would be sent, and change nothing."`
}

func (c *dlqRedriveCmd) Run(ctx context.Context, log *slog.Logger) error {
	needs := needGroup | needTarget
	if c.DryRun {
		needs = needGroup
	}
	l, err := c.open(needs, log)
	if err != nil {
		return err
	}
	defer l.cluster.Close()
	if l.filter.Pending = true; c.DryRun {
		return l.preview(c.JSON, func(visit func(*dlq.Entry) error) (dlq.Left, dlq.Passed, error) {
			return l.PreviewRedrive(ctx, l.filter, c.Overtaken, visit)
		})
	}
	toApp, err := transport.New(l.sub)
	if err != nil {
		return usageError{err}
	}
	defer toApp.Close()

	meter := newMeter()
	done, err := l.Redrive(ctx, dlq.Redrive{
		Filter: l.filter, Overtaken: c.Overtaken, Transport: toApp, DrainTimeout: l.cfg.DrainTimeout, Report: meter.show,
	})
	meter.clear()
	if err = resumable(err); err == nil {
		err = l.missing(found(done))
	}
	switch {
	case err != nil && done.Total == 0:
		return err
	case c.JSON:
		return errors.Join(err, render.JSON(os.Stdout, done))
	}
	fmt.Println(lastWord(done, l.filter, err))
	printLeft(os.Stdout, done.Left)
	printPassed(done.Passed)
	return err
}

type dlqDiscardCmd struct {
	letterFlags
	DryRun bool `help:"List what would be discarded, and change nothing."`
}

func (c *dlqDiscardCmd) Run(ctx context.Context, log *slog.Logger) error {
	l, err := c.open(needGroup, log)
	if err != nil {
		return err
	}
	defer l.cluster.Close()
	if l.filter.Pending = true; c.DryRun {
		return l.preview(c.JSON, func(visit func(*dlq.Entry) error) (dlq.Left, dlq.Passed, error) {
			return l.PreviewDiscard(ctx, l.filter, visit)
		})
	}
	done, err := l.Discard(ctx, l.filter)
	if err = resumable(err); err == nil {
		err = l.missing(done.Discarded + done.Behind)
	}
	switch {
	case err != nil:
		return err
	case c.JSON:
		return render.JSON(os.Stdout, done)
	}
	fmt.Printf("Discarded %s, and released %s.\n", render.Plural(done.Discarded, "letter"), render.Plural(done.Released, "held key"))
	printLeft(os.Stdout, done.Left)
	printPassed(done.Passed)
	return nil
}

// resumable words an interruption, after which a command has noted all that it did.
func resumable(err error) error {
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; run the same command to go on")
	}
	return err
}

// parsePosition reads PARTITION/OFFSET or TOPIC/PARTITION/OFFSET.
func parsePosition(text string) (_ record.TopicPartition, offset int64, ok bool) {
	cut := strings.LastIndex(text, "/")
	tp, labelErr := group.ParseLabel(text[:max(cut, 0)])
	n, err := strconv.ParseUint(text[cut+1:], 10, 63)
	return tp, int64(n), labelErr == nil && err == nil
}
