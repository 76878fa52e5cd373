package status

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// Finding is one reason why a subscription lags or stands still. Record data in it is inert text.
type Finding struct {
	// Code is stable, for scripts; docs/runbook.md has a row for each.
	Code    string `json:"code"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Command is the remedy as a command, if it is one.
	Command string `json:"command,omitempty"`
}

// stuckAfter is how long a record may hold up its lane before it is called stuck.
const stuckAfter = 10 * time.Second

// diagnose returns the findings, the gravest first. While something stops delivery altogether, what
// would otherwise limit its speed is beside the point.
func diagnose(w window) []Finding {
	now := &w.now().Subscription
	findings := outages(now)
	stopped := len(findings) > 0
	findings = append(findings, standing(now)...)
	findings = append(findings, heldFindings(now, w.now().at)...)
	if stopped {
		return findings
	}
	stuck := holdingUp(now, stuckAfter)
	if len(stuck) > 0 {
		findings = append(findings, stuckFinding(now, stuck))
	}
	return append(findings, bottlenecks(w, stuck)...)
}

func outages(s *Subscription) []Finding {
	findings := []Finding{}
	add := func(code, problem, remedy, command string) {
		findings = append(findings, Finding{code, problem, remedy, command})
	}
	if s.Phase == Draining || s.Phase == Drained {
		add("drained", fmt.Sprintf("This sidecar is %s, and takes no more records.", s.Phase),
			"Restart it to rejoin the group.", "")
		return findings
	}
	if s.KafkaError != "" {
		add("kafka", "Kafka cannot be reached, or refuses the subscription: "+render.Text(s.KafkaError),
			"Fix the brokers, credentials or permissions. Delivery resumes by itself.", s.groupCommand("check"))
	}
	why := reason(cmp.Or(s.AppError, s.HealthReason, "no answer yet"))
	switch {
	case s.AppError != "" || s.Phase == WaitingForApp || s.Health == dispatcher.Down:
		add("app_absent", "The app cannot be reached: "+why,
			"Start the app, or correct target.url. Nothing is dead-lettered meanwhile.", "")
	case s.Health == dispatcher.Failing:
		add("app_failing", "The app fails records whatever their key: "+why,
			"Fix the app or roll it back. Until then it gets only probes, and the other records wait.", "")
	case s.Health == dispatcher.Overloaded:
		add("app_saturated", "The app answers busy whatever the key: "+why,
			"Give the app or what it depends on more capacity, or add pods. Busy answers cost no attempts.", "")
	}
	if s.StageError != "" {
		add("registry", "Decoding waits for the schema registry: "+render.Text(s.StageError),
			"Bring the registry back, or correct decode.registry. Nothing is dead-lettered meanwhile.", "")
	}
	if s.Undecodable != "" {
		add("undecodable", "No record decodes, so they are dead-lettered, slowed to a trickle: "+reason(s.Undecodable),
			"Correct the decode settings, then redrive the letters. If the records are at fault, set retry.outage_guard: false.", "")
	}
	return findings
}

// standing returns the findings that last until someone acts.
func standing(s *Subscription) (findings []Finding) {
	paused, lag := 0, int64(0)
	for _, p := range s.Partitions {
		if p.Paused {
			paused, lag = paused+1, lag+p.Lag
		}
	}
	if paused > 0 {
		findings = append(findings, Finding{"paused",
			fmt.Sprintf("An operator paused %d of this member's %s, with a lag of %s.", paused, render.Plural(len(s.Partitions), "partition"), render.Count(lag)),
			"Resume when the reason for the pause has passed.", s.groupCommand("resume")})
	}
	if s.WriteError != "" && s.KafkaError == "" {
		findings = append(findings, Finding{"write_refused", "Dead letters or forwarded records wait, and so do their keys: " + render.Text(s.WriteError),
			"Fix that topic. The writes are retried until it takes them.", s.groupCommand("check")})
	}
	if s.Phase == Running && s.Idle != "" && s.KafkaError == "" {
		findings = append(findings, Finding{"idle_member", "This member has no partitions: " + render.Text(s.Idle) + ".",
			"More members than partitions add no speed. Raise concurrency.max or add partitions, or run fewer pods.",
			s.groupCommand("lag")})
	}
	return findings
}

// groupCommand names the subscription for a pod whose file has several, and the group for where there is no file.
func (s *Subscription) groupCommand(name string) string {
	return fmt.Sprintf("pushka %s --subscription %s --group %s", name, render.Shell(s.Name), render.Shell(s.Group))
}

// holdingUp returns the records that have held up their lanes for longer than least. It leaves out
// first calls that are not much slower than this app's calls often are.
func holdingUp(s *Subscription, least time.Duration) []dispatcher.Trouble {
	usual := quantile(s.Latency, 0.9)
	return slices.DeleteFunc(slices.Clone(s.Troubled), func(t dispatcher.Trouble) bool {
		merelySlow := t.State == "in flight" && t.Reason == "" && t.For < 3*usual
		return t.State != "stuck" && (t.For < least || merelySlow)
	})
}

func stuckFinding(s *Subscription, stuck []dispatcher.Trouble) Finding {
	t := slices.MaxFunc(stuck, func(a, b dispatcher.Trouble) int {
		return cmp.Or(cmp.Compare(a.Behind, b.Behind), cmp.Compare(a.For, b.For))
	})
	record := recordName(t)
	f := Finding{
		Code: "stuck_record",
		Problem: fmt.Sprintf("Record %s (key %s) has been stuck for %s, with %s behind it",
			record, render.Key(t.Key), render.Duration(t.For), render.Plural(t.Behind, "record")),
		Remedy:  "Fix what it fails on, or dead-letter it now and redrive it later.",
		Command: fmt.Sprintf("pushka skip --subscription %s %s", render.Shell(s.Name), render.Shell(record)),
	}
	switch {
	case t.State == "diverting":
		f.Problem += ": the broker does not confirm its dead letter or forwarded copy."
		f.Remedy = "Fix that topic, or give the record up for good with skip --discard."
		f.Command = s.groupCommand("check")
	case t.State == "running elsewhere":
		f.Problem += ": the pod that had its partition before is still waiting for the app's answer."
		f.Remedy, f.Command = "Wait: it goes on when that call ends, or after drain_timeout.", ""
	case t.Reason == "":
		f.Problem += ": the app has not answered."
	default:
		f.Problem += ": " + reason(t.Reason)
	}
	if t.State != "diverting" && t.Behind > 0 && t.OrderedBy != nil {
		f.Remedy += fmt.Sprintf(" To take all of its key's records, use skip %s in place of the record's name.", keyFlag(t.OrderedBy))
	}
	if t.AwaitsAck && t.State != "diverting" {
		f.Remedy = "The app may be at fault, so its failures do not count until the app acks another record. " + f.Remedy
	}
	if len(stuck) > 1 {
		f.Problem += fmt.Sprintf(" (It is one of at least %d.)", len(stuck))
	}
	return f
}

// keyFlag gives a key to pushka skip, as text if a shell passes that on unchanged.
func keyFlag(key []byte) string {
	if text := string(key); render.Text(text) == text && !strings.HasPrefix(text, "-") {
		return "--key " + render.Shell(text)
	}
	return "--key-base64 " + base64.StdEncoding.EncodeToString(key)
}

// summarize says how a subscription stands, apart from any findings.
func summarize(w window) string {
	now, rates := w.now(), w.rates()
	lag := now.Lag()
	switch {
	case now.Phase != Running:
		return fmt.Sprintf("The subscription is %s.", now.Phase)
	case lag == 0 || float64(lag) <= rates.Finished*promptly.Seconds():
		return "Keeping up."
	case rates.LagChange < 0:
		left := time.Duration(min(float64(lag)/-rates.LagChange, 1e8)) * time.Second
		return fmt.Sprintf("Catching up: a lag of %s, gone in about %s at this rate.", render.Count(lag), render.Duration(max(left, time.Second)))
	}
	return fmt.Sprintf("Working on a lag of %s.", render.Count(lag))
}
