package harness

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/test/known"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// Options describe a scene. The zero value is one partition and a gRPC app in single mode.
type Options struct {
	Mode Mode
	// Unix puts the app on a Unix socket.
	Unix bool
	// MaxBody is the largest request that the app takes; zero for the server's default.
	MaxBody int
	// Kafka is nil for testkafka.Start.
	Kafka *testkafka.Cluster
	// Topic is empty for a new topic, with these Partitions and TopicSettings.
	Topic         string
	Partitions    int
	TopicSettings []string
	// Group is empty for a new group.
	Group string
	// Rules are what Finish checks against. Their ordering is configured in the sidecars too.
	Rules promise.Rules
	// Settings go to every sidecar; see Scene.Config.
	Settings []string
	// Forget keeps no deliveries, and Unchecked no history either, for runs too long to hold them.
	Forget, Unchecked bool
}

// Scene is a topic, a consumer group and its app.
type Scene struct {
	Kafka                  *testkafka.Cluster
	Topic, Group, DLQTopic string
	App                    *App
	History                *promise.History

	t        testing.TB
	options  Options
	sidecars []*Sidecar
	stored   *storeWatcher
	sessions *sessionWatcher
	// attempts and unguarded are the most permissive retry settings of any sidecar so far.
	attempts    int
	unguarded   bool
	mayOverflow atomic.Bool
	// hold is the latest sidecar's dead_letter.hold, or empty for the default.
	hold string
	// cluster is nil until a commit points at the state topic.
	cluster *kafkaclient.Cluster
}

// New makes a scene, with its app running and no sidecar yet.
func New(t testing.TB, options Options) *Scene {
	t.Helper()
	Binary(t)
	options.Mode = cmp.Or(options.Mode, GRPCSingle)
	s := &Scene{t: t, options: options, Kafka: options.Kafka, Topic: options.Topic, History: promise.New(options.Rules)}
	if s.Kafka == nil {
		s.Kafka = testkafka.Start(t)
	}
	if s.Topic == "" {
		s.Topic = s.Kafka.Topic(max(options.Partitions, 1), options.TopicSettings...)
	}
	s.Group = cmp.Or(options.Group, s.Kafka.Name("group"))
	s.DLQTopic = s.Group + ".dlq"
	s.App = newApp(t, options, s.History)
	s.App.Start()
	s.stored = &storeWatcher{scene: s, commits: map[int32]kadm.Offset{}, overflowed: map[int32]bool{}, ends: map[int32][]end{}}
	s.sessions = &sessionWatcher{scene: s, sessions: map[*Sidecar]*session{}}
	if !options.Unchecked {
		s.poll(s.stored.look)
		s.poll(s.sessions.look)
	}
	return s
}

// Keyed returns n records that take turns among so many keys, "key-0" onwards. A value is its record's index.
func Keyed(n, keys int) []*kgo.Record { return keyed(0, n, keys) }

func keyed(first, n, keys int) []*kgo.Record {
	records := make([]*kgo.Record, n)
	for i := first; i < first+n; i++ {
		records[i-first] = &kgo.Record{Partition: testkafka.ByKey, Key: []byte("key-" + strconv.Itoa(i%keys)), Value: []byte(strconv.Itoa(i))}
	}
	return records
}

// Index returns the index that Keyed gave a record; -1 for another's.
func (r *Record) Index() int {
	i, err := strconv.Atoi(string(r.Value))
	if err != nil {
		return -1
	}
	return i
}

// ID names a record that has been produced.
func ID(r *kgo.Record) promise.ID {
	return promise.ID{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}
}

// Produce writes records to the scene's topic, expects them to be finished, and returns their names.
func (s *Scene) Produce(records ...*kgo.Record) []promise.ID {
	s.t.Helper()
	s.Kafka.Produce(s.Topic, records...)
	return s.Expect(records...)
}

// Expect notes that the group has to finish records that were produced some other way.
func (s *Scene) Expect(records ...*kgo.Record) []promise.ID {
	ids := make([]promise.ID, len(records))
	for i, r := range records {
		ids[i] = ID(r)
		if !s.options.Unchecked {
			s.History.Produced(ids[i], r.Key)
		}
	}
	return ids
}

// Sidecar is a `pushka run` of a scene.
type Sidecar struct {
	*Process
	Owner promise.Owner
	// Config is the path of its configuration file.
	Config string

	scene *Scene
}

// Start starts a sidecar, with settings as for Config, and does not wait for it.
func (s *Scene) Start(settings ...string) *Sidecar {
	s.t.Helper()
	return s.StartWithEnv(nil, settings...)
}

// StartWithEnv is Start with added NAME=VALUE variables.
func (s *Scene) StartWithEnv(env []string, settings ...string) *Sidecar {
	s.t.Helper()
	return s.start(Binary(s.t), env, settings)
}

// StartBinary is Start for another build of pushka, which may know of no state topic.
func (s *Scene) StartBinary(binary string, settings ...string) *Sidecar {
	s.t.Helper()
	s.MayOverflow()
	return s.start(binary, nil, settings)
}

func (s *Scene) start(binary string, env, settings []string) *Sidecar {
	s.t.Helper()
	owner := promise.Owner(len(s.sidecars) + 1)
	names := []string{fmt.Sprintf(`target.headers.%s: "%d"`, ownerHeader, owner), "kafka.properties.client.id: " + clientID(owner)}
	config := s.Config(append(names, settings...)...)
	sidecar := &Sidecar{Process: spawn(s.t, binary, env, "run", "--config", config), Owner: owner, Config: config, scene: s}
	s.sidecars = append(s.sidecars, sidecar)
	s.noteRetry(slices.Concat(s.options.Settings, settings))
	return sidecar
}

// Sidecars returns all that the scene has started.
func (s *Scene) Sidecars() []*Sidecar { return s.sidecars }

// Kill sends SIGKILL, and waits for the process to go.
func (s *Sidecar) Kill() {
	s.t.Helper()
	s.scene.History.Lost(s.Owner)
	s.Signal(syscall.SIGKILL)
	s.Wait()
}

// Freeze sends SIGSTOP, and implies MayLose.
func (s *Sidecar) Freeze() {
	s.MayLose()
	s.Signal(syscall.SIGSTOP)
}

// Thaw lets a frozen sidecar go on.
func (s *Sidecar) Thaw() {
	// Once it runs, it may be back in the group before the next look.
	s.scene.sessions.look(s.t.Context())
	s.Signal(syscall.SIGCONT)
}

// MayLose comes before a fault that may cost the sidecar its session. If the broker then shows that it did, the
// history excuses what was uncommitted, and the sidecar's calls until it is back in the group.
func (s *Sidecar) MayLose() {
	s.scene.sessions.follow(s)
	s.scene.sessions.look(s.t.Context())
}

// AllMayLose is MayLose for every sidecar so far. It waits for the broker to list their sessions, since the end
// of one that was never seen would go unnoticed.
func (s *Scene) AllMayLose() {
	s.t.Helper()
	s.sessions.follow(s.sidecars...)
	testkafka.Eventually(s.t, func() error { return s.sessions.tryLook(s.t.Context()) })
}

// Await waits until a condition holds. what completes "waiting for".
func (s *Scene) Await(what string, holds func() bool) {
	s.t.Helper()
	testkafka.Eventually(s.t, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("waiting for %s; the app has %+v", what, s.App.Counts())
	})
}

// AwaitAcked waits until the app has acked at least n different records.
func (s *Scene) AwaitAcked(n int) {
	s.t.Helper()
	for acked := s.App.Acked(); acked < n; acked = s.App.Acked() {
		s.Await(fmt.Sprint(n, " acks"), func() bool { return s.App.Acked() > acked })
	}
}

// Commit returns what the group has committed for a partition of the scene's topic; its Base is -1 if nothing.
func (s *Scene) Commit(partition int32) offsets.State {
	s.t.Helper()
	commit, ok := s.Kafka.Committed(s.Group, s.Topic)[partition]
	if !ok {
		return offsets.State{Base: -1}
	}
	state, _ := offsets.Decode(commit.At, commit.Metadata)
	return s.complete(partition, state)
}

// DeadLetters reads the dead-letter topic, notes its letters in the history, and returns the latest for each record.
func (s *Scene) DeadLetters() map[promise.ID]*kgo.Record {
	s.t.Helper()
	letters := map[promise.ID]*kgo.Record{}
	for _, r := range s.Kafka.Consume(s.DLQTopic) {
		id := promise.ID{Topic: testkafka.Header(r, "pushka-dlq-topic")}
		place := testkafka.Header(r, "pushka-dlq-partition") + " " + testkafka.Header(r, "pushka-dlq-offset")
		if _, err := fmt.Sscan(place, &id.Partition, &id.Offset); err != nil {
			s.t.Fatalf("a dead letter with headers %q does not name its record: %v", r.Headers, err)
		}
		letters[id] = r
		if cause := testkafka.Header(r, "pushka-dlq-cause"); s.undecided(r, cause) {
			s.History.FoundUndecided(id, cause == "held", s.stored.lastWithout(r))
		} else {
			s.History.FoundDeadLetter(id, s.stored.lastWithout(r))
		}
	}
	return letters
}

// undecided reports whether a letter must hold its key. Releases that knew of no holds wrote no header for them.
func (s *Scene) undecided(letter *kgo.Record, cause string) bool {
	switch {
	case cause == "held":
		return true
	case testkafka.Header(letter, "pushka-dlq-hold") == "", s.hold == "none", s.options.Rules.PerKey > 1 && letter.Key != nil:
		return false
	case s.hold == "all":
		return cause != "operator"
	}
	return cause == "exhausted" || cause == "crashed"
}

// Check requires that the promises hold so far, and that everything is finished that is not stuck.
// It returns the dead letters.
func (s *Scene) Check(which ...promise.Promise) map[promise.ID]*kgo.Record {
	s.t.Helper()
	letters := s.DeadLetters()
	s.sessions.look(s.t.Context())
	s.History.Settled()
	if err := known.Filter(s.t, s.History.Check(which...)); err != nil {
		s.t.Error(err)
	}
	return letters
}

// Finish waits until the group has no lag, checks the promises, and requires that exactly these records are
// dead letters. It returns the letters in the same order.
func (s *Scene) Finish(dead ...promise.ID) []*kgo.Record {
	s.t.Helper()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	for _, id := range dead {
		s.History.Lasting(id)
	}
	found := s.Check()
	letters := make([]*kgo.Record, len(dead))
	for i, id := range dead {
		if letters[i] = found[id]; letters[i] == nil {
			s.t.Fatalf("%v is not among the %d dead letters", id, len(found))
		}
		delete(found, id)
	}
	if extra := slices.Collect(maps.Keys(found)); len(extra) > 0 {
		s.t.Fatalf("%d records should not be dead letters, such as %v with %q", len(extra), extra[0], found[extra[0]].Headers)
	}
	return letters
}
