package main

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/sidecar/status"
)

func parseLine(t *testing.T, line string) *commands {
	t.Helper()
	var cli commands
	if _, err := newParser(&cli).Parse(strings.Fields(line)[1:]); err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return &cli
}

func TestSuggestedCommandsFindTheSidecarsConfigurationFromAnyDirectory(t *testing.T) {
	const file = `
kafka: {brokers: "kafka:9092"}
subscriptions:
  - {name: orders, topics: orders, group: billing, target: {url: "http://app/orders"}}
  - {name: refunds, topics: refunds, group: refunding, target: {url: "http://app/refunds"}}
`
	for _, flags := range []string{
		"--config pushka.yaml",
		"--config pushka.yaml --subscription orders --brokers other:9092 --topic more",
		"--brokers a:9092,b:9092 --topic orders --topic more --group billing --target http://app/orders?key=secret",
	} {
		t.Chdir(t.TempDir())
		if err := os.WriteFile("pushka.yaml", []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		run := parseLine(t, "pushka run "+flags).Run
		cfg, err := run.load(needAll)
		if err != nil {
			t.Fatal(err)
		}
		sub := cfg.Subscriptions[0]
		monitor := status.Monitor{Flags: run.repeatable(cfg)}
		findings := monitor.Views(time.Now(), []status.Subscription{
			{Name: sub.Name, Group: sub.Group, KafkaError: "down", Partitions: []status.Partition{{Paused: true}}},
		})[0].Diagnosis
		check, resume := findings[0].Command, findings[len(findings)-1].Command

		t.Chdir(t.TempDir())
		for n, from := range map[need]source{needAll: parseLine(t, check).Check.source, needGroup: parseLine(t, resume).Resume.source} {
			gotCfg, got, err := from.loadOne(n)
			if err != nil || !reflect.DeepEqual(gotCfg.Kafka, cfg.Kafka) || !reflect.DeepEqual(got.Topics, sub.Topics) || got.Group != sub.Group {
				t.Errorf("after run %s, %+v gives %+v, %v", flags, from, gotCfg, err)
			}
		}
		if strings.Contains(check, "secret") {
			t.Errorf("%s shows the target's key", check)
		}
	}
}

func TestSuggestedCommandsNeverNameAPipeThatTheSidecarHasRead(t *testing.T) {
	for kafka, want := range map[string]string{
		`{brokers: "kafka:9092"}`:            "--brokers kafka:9092 --topic orders",
		`{brokers: "kafka:9092", tls: true}`: "--config FILE",
	} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = r.Close() })
		_, _ = fmt.Fprintf(w, `{kafka: %s, subscriptions: [{topics: orders, group: billing, target: {url: "http://app/"}}]}`, kafka)
		_ = w.Close()
		from := source{Config: fmt.Sprintf("/dev/fd/%d", r.Fd())}
		cfg, err := from.load(needAll)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(from.repeatable(cfg).Kafka, " "); got != want {
			t.Errorf("kafka: %s gives %q, want %q", kafka, got, want)
		}
	}
}

func TestSuggestedCommandsFindThePropertiesFileFromAnyDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("client.properties", []byte("bootstrap.servers=kafka:9092"), 0o600); err != nil {
		t.Fatal(err)
	}
	from := parseLine(t, "pushka lag --properties client.properties --group billing").Lag.source
	cfg, err := from.load(needGroup)
	if err != nil {
		t.Fatal(err)
	}
	line := "pushka lag --group billing " + strings.Join(from.repeatable(cfg).Kafka, " ")
	t.Chdir(t.TempDir())
	if again, err := parseLine(t, line).Lag.load(needGroup); err != nil || again.Kafka.Brokers[0] != "kafka:9092" {
		t.Errorf("%s gives %+v, %v", line, again, err)
	}
}
