package membership

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

var rewrite = flag.Bool("rewrite", false, "replace the scripts' indented lines with what the machine does")

// Each file in testdata is a story. A line at the margin is an event, and the indented lines after it are all
// that the machine does in answer. Partitions are of one topic, and named by their numbers.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := newStage(t)
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, "  ") {
					s.transcript.WriteString(line)
					s.play(strings.Fields(line))
				}
			}
			got := s.transcript.String()
			if *rewrite {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if got != string(want) {
				t.Errorf("the machine did this:\n%s", got)
			}
		})
	}
}

// stage plays Kafka and the dispatcher. Commits and requests are answered at once, unless the script holds them.
type stage struct {
	t          *testing.T
	machine    *Machine
	now        time.Time
	transcript strings.Builder

	topic    kafkaclient.Topic
	stored   map[record.TopicPartition]kafkaclient.Commit
	standing map[record.TopicPartition]requests.Request
	parts    map[int]*Partition
	// calls has each partition's offsets that are with the app.
	calls map[*Partition][]int64
	// elsewhere has the offsets that are held back, because an earlier owner has them.
	elsewhere map[*Partition][]int64
	reports   map[Slot]string
	reportErr error
	// answers have yet to reach the machine. held is the commit that waits for the script.
	answers []func()
	holding bool
	held    func(error)
	states  stateTopic
}

func newStage(t *testing.T) *stage {
	s := &stage{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), topic: kafkaclient.Topic{Name: "t", ID: "first", Partitions: 3},
		stored: map[record.TopicPartition]kafkaclient.Commit{}, standing: map[record.TopicPartition]requests.Request{},
		parts: map[int]*Partition{}, calls: map[*Partition][]int64{}, elsewhere: map[*Partition][]int64{}, reports: map[Slot]string{},
	}
	s.startMachine()
	return s
}

func (s *stage) startMachine() {
	clear(s.calls)
	s.machine = New(s, Settings{DrainTimeout: time.Minute, ByKafkaKey: true}, slog.New(warnings{s}))
}

var commitErrors = map[string]error{
	"ok":          nil,
	"rebalancing": kafka.NewError(kafka.ErrRebalanceInProgress, "rebalancing", false),
	"evicted":     kafka.NewError(kafka.ErrUnknownMemberID, "evicted", false),
	"too-large":   kafka.NewError(kafka.ErrOffsetMetadataTooLarge, "too large", false),
	"timed-out":   kafka.NewError(kafka.ErrRequestTimedOut, "timed out", false),
}

func (s *stage) play(words []string) {
	if len(words) == 0 || words[0] == "#" {
		return
	}
	var numbers []int64
	for _, word := range words[1:] {
		if n, err := strconv.ParseInt(word, 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	if !s.playGroup(words, numbers) && !s.playStates(words, numbers) && !s.playPartition(words[0], numbers) {
		s.t.Fatalf("no such event: %s", words)
	}
	s.answer()
}

func (s *stage) playGroup(words []string, numbers []int64) bool {
	var names []record.TopicPartition
	for _, n := range numbers {
		names = append(names, named(n))
	}
	switch words[0] {
	case "assign":
		s.machine.Assigned(s.now, names, s.complete(start.Group{Commits: s.stored, Requests: s.standing}.Decide([]kafkaclient.Topic{s.topic})))
	case "revoke":
		s.machine.Revoked(s.now, names)
	case "lose":
		s.machine.Lost(s.now, names)
	case "new-consumer":
		s.machine.Left()
	case "alone", "not-alone":
		s.machine.Alone(s.now, words[0] == "alone")
	case "refuse-reports":
		s.reportErr = errors.New("forbidden")
	case "allow-reports":
		s.reportErr = nil
	case "crash":
		s.startMachine()
	case "wait":
		d, _ := time.ParseDuration(words[1])
		s.wait(d)
	case "hold-commits":
		s.holding = true
	case "release-commits":
		s.holding = false
	case "answer-commit":
		s.held(commitErrors[words[1]])
	case "recreate-topic":
		s.topic.ID, s.topic.Partitions = s.topic.ID+" again", int(numbers[0])
		s.machine.Described(s.now, s.topic)
		if name, returned := s.machine.Returned(s.topic); returned {
			s.say("%s exists again", name)
		}
	default:
		return false
	}
	return true
}

// playPartition plays the events whose first number is a partition.
func (s *stage) playPartition(event string, numbers []int64) bool {
	name, p, rest := named(numbers[0]), s.parts[int(numbers[0])], numbers[1:]
	switch event {
	case "read":
		var records []*record.Record
		for offset := p.Progress().Next; offset < rest[0]; offset++ {
			records = append(records, &record.Record{Offset: offset, Key: fmt.Append(nil, offset)})
		}
		var sent []int64
		for _, r := range p.Read(records, 0, rest[0]) {
			if r.RunsElsewhere {
				s.elsewhere[p] = append(s.elsewhere[p], r.Offset)
			} else {
				sent = append(sent, r.Offset)
			}
		}
		s.say("deliver %v", sent)
		s.calls[p] = append(s.calls[p], sent...)
	case "ack", "fail":
		for _, offset := range rest {
			// The call may be an earlier owner's.
			for other, calls := range s.calls {
				if other.Name == name && slices.Contains(calls, offset) {
					p = other
				}
			}
			s.calls[p] = slices.DeleteFunc(s.calls[p], func(o int64) bool { return o == offset })
			if event == "ack" {
				p.Finished(&record.Record{Offset: offset})
			}
		}
	case "truncate":
		s.machine.Truncated(s.now, p, rest[0])
	case "other-member-commits":
		s.stored[name] = start.At(rest[0]).Commit(offsets.DefaultLimit)
	case "request-pause":
		s.standing[name] = requests.Request{ID: s.now.Unix(), Paused: true}
	case "request-resume":
		s.standing[name] = requests.Request{ID: s.now.Unix()}
	case "request-seek":
		s.standing[name] = requests.Request{ID: s.now.Unix(), Seek: true, Offset: rest[0]}
	case "withdraw-request":
		delete(s.standing, name)
	default:
		return false
	}
	return true
}

func named(partition int64) record.TopicPartition {
	return record.TopicPartition{Topic: "t", Partition: int32(partition)}
}

// wait ticks only when the machine asks for it.
func (s *stage) wait(d time.Duration) {
	end := s.now.Add(d)
	for at, due := s.machine.WakeAt(s.now); due && !at.After(end); at, due = s.machine.WakeAt(s.now) {
		s.now = at
		s.machine.Tick(s.now)
		s.answer()
	}
	s.now = end
}

func (s *stage) answer() {
	for len(s.answers) > 0 {
		next := s.answers[0]
		s.answers = s.answers[1:]
		next()
	}
}

func (s *stage) say(format string, values ...any) {
	fmt.Fprintf(&s.transcript, "  "+format+"\n", values...)
}

func describe(state offsets.State) string {
	text := fmt.Sprint("at ", state.Base)
	if len(state.Marks) > 10 {
		text += fmt.Sprintf(", %d marks", len(state.Marks))
		state.Marks = nil
	}
	for _, m := range state.Marks {
		text += fmt.Sprintf(", %d-%d finished", m.From, m.To-1)
	}
	text += describeOutside(state)
	for _, h := range state.Handovers {
		text += fmt.Sprintf(", %v running for slot %d", h.Offsets, h.Slot)
	}
	if state.Paused {
		text += ", paused"
	}
	return text
}

func (s *stage) Start(p *Partition) {
	s.parts[int(p.Name.Partition)] = p
	s.say("start %s %s", p.Name, describe(p.From.State))
}

func (s *stage) Stop(parts []*Partition)     { s.say("stop %s", labels(parts)) }
func (s *stage) Idle(p *Partition) bool      { return len(s.calls[p]) == 0 }
func (s *stage) Released(parts []*Partition) { s.say("release %s", labels(parts)) }

func (s *stage) End(parts []*Partition) {
	for _, p := range parts {
		if !s.Idle(p) {
			s.say("abandon %s %v", p.Name, s.calls[p])
		}
		delete(s.calls, p)
	}
}

func (s *stage) Commit(id int, commits map[record.TopicPartition]kafkaclient.Commit) {
	for _, name := range s.topic.List() {
		if commit, ok := commits[name]; ok {
			state, _ := offsets.Decode(commit.Offset, commit.Metadata)
			s.say("commit %s %s", name, describe(state))
		}
	}
	answer := func(err error) {
		// A commit that timed out has landed all the same.
		if code := kafkaclient.Code(err); cmp.Or(code, kafka.ErrRequestTimedOut) == kafka.ErrRequestTimedOut {
			maps.Copy(s.stored, commits)
		}
		s.machine.Committed(s.now, id, err)
	}
	if s.holding {
		s.held = answer
	} else {
		s.answers = append(s.answers, func() { answer(nil) })
	}
}

func (s *stage) ReadRequests([]record.TopicPartition) {
	s.answers = append(s.answers, func() { s.machine.Requested(s.now, s.standing) })
}

func (s *stage) Running(p *Partition) []int64 { return slices.Sorted(slices.Values(s.calls[p])) }

func (s *stage) WriteReports(reports map[Slot]string) {
	if s.reportErr == nil {
		for _, slot := range slices.SortedFunc(maps.Keys(reports), func(a, b Slot) int { return a.Number - b.Number }) {
			report, _ := offsets.DecodeReport(reports[slot])
			s.say("report %s in slot %d: %v running, %v finished", slot.Partition, slot.Number, report.Running, report.Finished)
		}
		maps.Copy(s.reports, reports)
	}
	s.answers = append(s.answers, func() { s.machine.ReportsWritten(s.now, s.reportErr) })
}

func (s *stage) ReadReports([]Slot) {
	s.answers = append(s.answers, func() { s.machine.ReportsRead(s.now, s.reports, nil) })
}

func (s *stage) Settle(p *Partition, ended map[int64]bool) (settled []int64) {
	s.elsewhere[p] = slices.DeleteFunc(s.elsewhere[p], func(offset int64) bool {
		finished, ok := ended[offset]
		if !ok {
			return false
		}
		if settled = append(settled, offset); finished {
			p.Finished(&record.Record{Offset: offset})
		} else {
			s.say("deliver [%d]", offset)
			s.calls[p] = append(s.calls[p], offset)
		}
		return true
	})
	return settled
}

// warnings puts the start of each warning into the transcript.
type warnings struct{ *stage }

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w warnings) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w warnings) WithGroup(string) slog.Handler                  { return w }

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	w.say("warn: %s", strings.FieldsFunc(r.Message, func(c rune) bool { return strings.ContainsRune(":;,", c) })[0])
	return nil
}
