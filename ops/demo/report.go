package demo

import (
	"errors"
	"fmt"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

func (d *demo) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(d.Out, format, args...) // a closed output is no reason to stop
}

func (d *demo) status() status.Subscription { return d.running.Sidecar.Status()[0] }

// deadLetters counts the letters that are the end of their records.
func deadLetters(s status.Subscription) (n uint64) {
	for _, count := range s.DeadLetters {
		n += count
	}
	return n - heldLetters(s)
}

// heldLetters counts the letters that were written to be delivered later.
func heldLetters(s status.Subscription) uint64 {
	return s.DeadLetters[record.Exhausted] + s.DeadLetters[record.Crashed] + s.DeadLetters[record.Held]
}

// tellOfHolds says when the first key is held, and when none is any more.
func (d *demo) tellOfHolds() {
	switch keys := d.status().Held.Oldest; {
	case d.held == "" && len(keys) > 0:
		d.held = render.Key(keys[0].Key)
		d.printf("  %s is held, with its later orders, in the dead-letter topic: %s\n", d.held, render.Cut(render.Text(keys[0].Reason), 80))
	case d.held != "" && len(keys) == 0:
		d.printf("  %s is released, and its orders have been delivered in order.\n", d.held)
		d.held = ""
	}
}

// retried counts the deliveries after which the record was to be sent again.
func retried(s status.Subscription) uint64 {
	return s.Verdicts[dispatcher.Retry] + s.Verdicts[dispatcher.Timeout] + s.Verdicts[dispatcher.Busy]
}

func (d *demo) finished() int {
	s := d.status()
	return int(s.Verdicts[dispatcher.Ack] + deadLetters(s))
}

const figures = "%6s %10s %10s %8s %14s %8s"

func describe(target config.Target) string {
	return config.PublicURL(target.URL) + ", in " + target.Mode + " mode"
}

func (d *demo) introduce() {
	app := describe(d.cfg.Subscriptions[0].Target)
	if d.app != nil {
		app = "built in, at " + app + "; it fails a few orders once and one customer for a while, and rejects negative amounts"
	}
	d.printf("Pushka is pushing sample orders, keyed by customer, from an embedded Kafka broker to an app.\n\n")
	table := render.NewTable(d.Out)
	table.Row("  Broker", fmt.Sprintf("%s (topic %s, group %s)", d.broker.address, topic, group))
	table.Row("  App", app)
	if d.app == nil {
		table.Row("  An order", string(sample(0).Value))
		table.Row("", "A few have a negative amount, and a few are tombstones, with no value.")
	}
	table.Row("  Status page", d.running.ControlURL)
	if d.pace.total == 0 {
		flags := fmt.Sprintf("--brokers %s --topic %s --group %s", d.broker.address, topic, group)
		table.Row("  Try", "pushka lag "+flags)
		table.Row("", "pushka dlq list "+flags)
		table.Row("  Stop", "Ctrl-C")
	}
	_ = table.Flush()
	d.printf("\n"+figures+"\n", "TIME", "PRODUCED", "DELIVERED", "RETRIED", "DEAD-LETTERED", "WAITING")
}

func (d *demo) printFigures(seconds int) {
	s := d.status()
	acked, dead := s.Verdicts[dispatcher.Ack], deadLetters(s)
	d.printf(figures, time.Duration(seconds)*time.Second, render.Count(d.broker.produced), render.Count(acked),
		render.Count(retried(s)), render.Count(dead), render.Count(max(d.broker.produced-int(acked+dead), 0)))
	if why := s.Unready(); why != "" {
		d.printf("  %s", render.Cut(render.Text(why), 120))
	}
	d.printf("\n")
}

// summarize sets the sidecar's account beside Kafka's and the built-in app's.
func (d *demo) summarize() error {
	deadLetterTopic := d.cfg.Subscriptions[0].DeadLetter.Topic
	kafka := d.broker.ledger(deadLetterTopic)
	s := d.status()
	line := func(name, value, source string) { d.printf("  %-14s %7s  %s\n", name, value, source) }
	d.printf("\nSummary\n")
	line("produced", render.Count(kafka.records), "records in the topic "+topic)
	line("delivered", render.Count(s.Verdicts[dispatcher.Ack]), "acknowledged by the app")
	line("retried", render.Count(retried(s)), "while only their own customer waited")
	held := int64(heldLetters(s)) //nolint:gosec // A count.
	rejected := kafka.deadLetters - held
	line("held", render.Count(held), "waited in the topic "+deadLetterTopic+" for their customer to heal")
	line("dead-lettered", render.Count(rejected), "other records in that topic")
	var seen tally
	if d.app != nil {
		seen = d.app.totals()
		kept := map[bool]string{true: "yes", false: "no"}[seen.outOfTurn == 0]
		line("order kept", kept, "the app saw "+render.Plural(seen.outOfTurn, "record")+" out of their customer's turn")
	}
	line("lag", render.Count(kafka.lag), "by the group's offsets in Kafka")

	// In an endless run the user may have replayed or produced records, and an interrupted one has not caught up.
	if d.pace.total == 0 || d.finished() < d.pace.total {
		return nil
	}
	if want := (tally{acked: kafka.records - rejected, rejected: rejected}); seen != want || kafka.lag != 0 {
		return errors.New("the app's account and Kafka's differ, which is a bug in Pushka; please report it with the output above")
	}
	d.printf("\nNext: pushka demo --keep leaves the status page up, and pushka demo --target URL feeds your own app.\n")
	return nil
}
