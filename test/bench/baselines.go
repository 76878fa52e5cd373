package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/test/bench/app"
	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

// roleVariable makes this program play a part in another instance's benchmark.
const roleVariable = "BENCH_ROLE"

// The baselines use Pushka's Kafka client and nothing else of it.
const (
	barePoll       = "bare-poll"
	pollCallCommit = "poll-call-commit"
)

var roles = map[string]func() error{
	"kfake":        serveKfake,
	barePoll:       func() error { return pollBare(post) },
	pollCallCommit: pollCallAndCommit,
	bareProducer:   produceBare,
}

// playRole returns only if this process has no role.
func playRole() {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		return
	}
	if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func self() string { return fmt.Sprintf("/proc/%d/exe", os.Getpid()) }

func inRole(role, protocol string) gateway {
	return gateway{name: role, protocol: protocol, order: inRuns, command: []string{self()}, env: []string{roleVariable + "=" + role}}
}

func baselines() []gateway {
	return []gateway{inRole(barePoll, "lines"), inRole(pollCallCommit, "raw")}
}

// consume polls for ever. It calls handle with each record, and with nil whenever none is waiting.
func consume(handle func(*kafka.Consumer, *kafka.Message) error) error {
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": os.Getenv("BROKERS"), "group.id": os.Getenv("GROUP"), "auto.offset.reset": "earliest",
		"enable.auto.commit": false, "enable.auto.offset.store": false,
		// By default a full queue stops fetching for a second.
		"fetch.queue.backoff.ms": 10,
	})
	if err != nil {
		return err
	}
	err = consumer.Subscribe(os.Getenv("TOPIC"), nil)
	for waitMS := 0; err == nil; {
		m, ok := consumer.Poll(waitMS).(*kafka.Message)
		if waitMS = 0; !ok {
			waitMS = 100
		}
		err = handle(consumer, m)
	}
	return err
}

// pollBare is the ceiling: it only polls. So that its runs are counted and checked like any other, it sends
// the first few bytes of each value, in large batches.
func pollBare(send func(lines []byte) error) error {
	var lines []byte
	return consume(func(_ *kafka.Consumer, m *kafka.Message) error {
		if m != nil {
			lines = append(append(lines, m.Value[:workload.Head]...), '\n')
		}
		if len(lines) == 0 || m != nil && len(lines) < 128<<10 {
			return nil
		}
		defer func() { lines = lines[:0] }()
		return send(lines)
	})
}

// pollCallAndCommit is the simplest consumer that loses nothing and keeps order.
func pollCallAndCommit() error {
	return consume(func(consumer *kafka.Consumer, m *kafka.Message) error {
		if m == nil {
			return nil
		}
		if err := post(m.Value); err != nil {
			return err
		}
		_, err := consumer.CommitMessage(m)
		return err
	})
}

func post(body []byte) error {
	return fetch(context.Background(), "http://"+os.Getenv("APP")+app.Path, body, io.Discard)
}
