package e2e

import (
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
)

func TestVariablesAloneConfigureASidecarAndAFlagOverridesThem(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Mode: harness.HTTPBatch})
	s.Produce(harness.Keyed(20, 5)...)
	p := harness.Spawn(t, []string{
		"PUSHKA_BROKERS=" + strings.Join(s.Kafka.Brokers, ","), "PUSHKA_TOPIC=overridden", "PUSHKA_GROUP=" + s.Group,
		"PUSHKA_TARGET=" + s.App.URL(), "PUSHKA_MODE=batch", "PUSHKA_METRICS=127.0.0.1:0", "PUSHKA_CONTROL=127.0.0.1:0",
	}, "run", "--topic", s.Topic)
	s.Finish()
	p.Stop()
}

func TestMistakesExitWith2AndRunTimeFailuresWith1(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	run := func(settings ...string) []string { return []string{"run", "--config", s.Config(settings...)} }
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{nil, 2, "Usage: pushka"},
		{[]string{"rnu"}, 2, `did you mean.*"run"`},
		{[]string{"run"}, 2, "give --config FILE"},
		{[]string{"run", "--config", "no\x1b[2Jfile"}, 2, `no\\x1b\[2Jfile`},
		{[]string{"run", "--brokers", s.Kafka.Brokers[0], "--topic", s.Topic}, 2, "--group: is required.*\n--target: is required"},
		{append(run(), "--mode", "bacth"), 2, "--mode: .*did you mean batch"},
		{[]string{"demo", "--target", "localhost"}, 2, "--target: must begin with"},
		{run("retry.atempts: 3"), 2, `pushka.yaml:\d+: .*did you mean attempts`},
		{run("kafka.properties.max.poll.records: 1"), 2, `pushka.yaml:\d+: kafka.properties.max.poll.records: .*no effect`},
		{run("rules: [{when: value.total > 1, then: skip}]"), 2, `pushka.yaml:\d+: subscriptions\[0\].rules\[0\].when: `},
		{run("ordering_key: key +"), 2, `pushka.yaml:\d+: subscriptions\[0\].ordering_key: `},
		{run("kafka.tls.ca_file: " + t.TempDir() + "/absent.pem"), 2, "absent.pem"},
		{run("listen.metrics: " + taken.Addr().String()), 1, "listen.metrics"},
	} {
		got := harness.Run(t, c.args...)
		if got.Code != c.code || got.Stdout != "" || !regexp.MustCompile(c.want).MatchString(got.Stderr) {
			t.Errorf("%q: got %+v, want code %d and %s", c.args, got, c.code, c.want)
		}
	}
}

func TestASecondSignalEndsTheDrainAtOnceAndCommitsNothingUnfinished(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.App.Handle(func(*harness.Record) harness.Answer { return harness.Hang })
	s.Produce(harness.Keyed(1, 1)...)
	sidecar := s.Start("target.timeout: 1h")
	s.Await("a call", func() bool { return s.App.Counts().Deliveries == 1 })
	// Two of a kind could be merged into one.
	sidecar.Signal(syscall.SIGTERM)
	sidecar.Signal(syscall.SIGINT)
	if code, committed := sidecar.Wait(), s.Commit(0).Base; code != 1 || committed > 0 {
		t.Errorf("exited with %d, having committed offset %d", code, committed)
	}
}

func TestHelpAndVersionAnswerToBothSpellings(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{"help": "Usage: pushka <command>", "help dlq list": "Usage: pushka dlq list", "--version": "librdkafka"} {
		if got := harness.Run(t, strings.Fields(line)...); got.Code != 0 || !strings.Contains(got.Stdout, want) {
			t.Errorf("pushka %s: got %+v, want %q", line, got, want)
		}
	}
}

func TestShellsGetCompletions(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{"pushka vers": "version\n", "pushka run --bro": "--brokers\n", "pushka run --mode st": "stream\n"} {
		p := harness.Spawn(t, []string{"COMP_LINE=" + line})
		if code := p.Wait(); code != 0 || p.Output() != want {
			t.Errorf("%q: got %q and code %d, want %q", line, p.Output(), code, want)
		}
	}
}

func TestTheManualNamesEveryFlagAndVariableOfRun(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	flags := regexp.MustCompile(`(?s)(--[a-z-]+)=.*?\(\$(PUSHKA_\w+)\)`).FindAllStringSubmatch(harness.Run(t, "run", "--help").Stdout, -1)
	if rows := strings.Count(string(manual), "\n| `--"); rows != len(flags) {
		t.Errorf("the manual has %d flags, and run has %d", rows, len(flags))
	}
	for _, flag := range flags {
		if !strings.Contains(string(manual), "| `"+flag[1]+"` | `"+flag[2]+"` |") {
			t.Errorf("the manual lacks %s with %s", flag[1], flag[2])
		}
	}
}
