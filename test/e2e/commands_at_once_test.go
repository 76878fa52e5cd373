package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// request is one kind of command that changes a group.
type request struct {
	args []string
	// paused and offset are what it asks for; nil where it leaves things as they are.
	paused *bool
	offset *int64
}

var (
	pauseAll  = request{args: []string{"pause"}, paused: new(true)}
	resumeAll = request{args: []string{"resume"}, paused: new(false)}
)

func seekTo(offset int64) request {
	return request{args: []string{"seek", fmt.Sprint("--to=", offset)}, offset: &offset}
}

// atOnce starts the commands together, and requires that each succeeds.
func atOnce(t *testing.T, config string, commands ...request) {
	t.Helper()
	var running []*harness.Process
	for _, c := range commands {
		running = append(running, harness.Spawn(t, nil, append([]string{c.args[0], config}, c.args[1:]...)...))
	}
	for _, p := range running {
		if p.Wait() != 0 || !strings.Contains(p.Output(), "Done") {
			t.Fatalf("a command failed:\n%s", p.Output())
		}
	}
}

// fits reports whether got is what one of two commands asked for, or before if neither asked.
func fits[T comparable](got, before T, a, b *T) bool {
	return a != nil && got == *a || b != nil && got == *b || a == nil && b == nil && got == before
}

func TestTwoCommandsAtOnceAreBothApplied(t *testing.T) {
	type race struct {
		pair    func(round int64) (a, b request)
		running bool
	}
	races := map[string]race{}
	for name, pair := range map[string]func(round int64) (a, b request){
		"pause and seek":    func(round int64) (request, request) { return pauseAll, seekTo(1 + round) },
		"resume and seek":   func(round int64) (request, request) { return resumeAll, seekTo(1 + round) },
		"seek and seek":     func(round int64) (request, request) { return seekTo(1 + round), seekTo(101 + round) },
		"pause and resume":  func(int64) (request, request) { return pauseAll, resumeAll },
		"pause and pause":   func(int64) (request, request) { return pauseAll, pauseAll },
		"resume and resume": func(int64) (request, request) { return resumeAll, resumeAll },
	} {
		races[name+", stopped"], races[name+", running"] = race{pair, false}, race{pair, true}
	}
	inCases(t, races, func(t *testing.T, c race) {
		const partitions = 3
		s := harness.New(t, harness.Options{Partitions: partitions, Unchecked: true, Forget: true})
		s.Produce(fresh(201*partitions, partitions)...)
		// The app finishes nothing, so only a seek moves a commit.
		s.App.Handle(always(harness.Busy(0)))
		config := "--config=" + s.Config()
		for partition := range int32(partitions) {
			s.Kafka.Commit(s.Group, s.Topic, partition, 0, "")
		}
		var sidecar *harness.Sidecar
		if c.running {
			sidecar = s.Start()
			s.AwaitShared(sidecar)
		}
		commands := 0
		for round := range harness.Scaled[int64](2, 100) {
			a, b := c.pair(round)
			if a.paused != nil && s.Commit(0).Paused == *a.paused {
				atOnce(t, config, map[bool]request{true: resumeAll, false: pauseAll}[*a.paused])
				commands++
			}
			before := s.Commit(0)
			atOnce(t, config, a, b)
			commands += 2
			first := s.Commit(0)
			if !fits(first.Paused, before.Paused, a.paused, b.paused) || !fits(first.Base, before.Base, a.offset, b.offset) {
				t.Fatalf("in round %d, %v and %v left %+v", round, a.args, b.args, first)
			}
			for partition := range int32(partitions) {
				if got := s.Commit(partition); got.Base != first.Base || got.Paused != first.Paused {
					t.Fatalf("in round %d, partition 0 has %+v and partition %d has %+v", round, first, partition, got)
				}
			}
		}
		if c.running {
			if sidecar.Stop(); len(sidecar.Logs("following an operator's request")) != commands*partitions {
				t.Errorf("the sidecar followed %d requests, want %d", len(sidecar.Logs("following an operator's request")), commands*partitions)
			}
		}
	})
}

func TestOfRedrivesThatStartTogetherOneRuns(t *testing.T) {
	s, in := inboxScene(t, harness.Options{})
	// The sidecars' own membership settings must not reach the lock's group.
	config := s.Config("kafka.properties.group.instance.id: pod-0", "target.timeout: 10m")
	storeLetters(s, 1, 0, 1)
	for round := range harness.Scaled(2, 100) {
		s.Kafka.Produce(s.DLQTopic, storedLetter(s, round, "key", "exhausted", "bad"))
		released := make(chan struct{})
		s.App.Handle(func(r *harness.Record) harness.Answer { r.Wait(released); return in.take(r) })
		var redrives []*harness.Process
		for range 3 {
			redrives = append(redrives, harness.Spawn(t, nil, "dlq", "redrive", "--config", config))
		}
		refused := func() (n int) {
			for _, p := range redrives {
				if p.Exited() {
					n++
				}
			}
			return n
		}
		s.Await("two redrives to give way", func() bool { return refused() >= 2 })
		close(released)
		ran := 0
		for _, p := range redrives {
			if p.Wait() == 0 {
				ran++
			} else if !strings.Contains(p.Output(), "another redrive is running") {
				t.Fatalf("a redrive said: %s", p.Output())
			}
		}
		if ran != 1 || len(in.all()) != round+1 {
			t.Fatalf("in round %d, %d redrives ran, and the app has %d letters", round, ran, len(in.all()))
		}
	}
}
