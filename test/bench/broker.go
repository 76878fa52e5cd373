package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// apacheKafka is the value of --broker that is not kfake.
const apacheKafka = "kafka"

// A broker is one Kafka node in a process of its own, and the benchmark's clients of it.
type broker struct {
	address string
	stop    func()
	admin   *kadm.Client
	// bulk fills topics quickly, and prompt sends each record at once.
	bulk, prompt *kgo.Client
}

func startBroker(ctx context.Context, kind, dir string) (*broker, error) {
	launch := startKfake
	if kind == apacheKafka {
		launch = startApacheKafka
	}
	address, stop, err := launch(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", kind, err)
	}
	b := &broker{address: address, stop: stop}
	client := func(more ...kgo.Opt) (*kgo.Client, error) {
		return kgo.NewClient(append(more, kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()),
			kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.MetadataMinAge(100*time.Millisecond))...)
	}
	if b.bulk, err = client(kgo.ProducerLinger(20*time.Millisecond), kgo.MaxBufferedRecords(50_000), kgo.MaxBufferedBytes(32<<20),
		kgo.ProducerBatchMaxBytes(1<<20)); err == nil {
		b.prompt, err = client(kgo.ProducerLinger(0))
	}
	if err != nil {
		stop()
		return nil, err
	}
	b.admin = kadm.NewClient(b.bulk)
	return b, nil
}

// warm makes a JVM compile the paths that produce and fetch, so that the first runs do not pay for it.
func (b *broker) warm(ctx context.Context) error {
	const topic, roundTrips = "warm-up", 15_000
	if err := b.createTopic(ctx, topic, 1); err != nil {
		return err
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer consumer.Close()
	for range roundTrips {
		if err := b.prompt.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: make([]byte, standard.Size)}).FirstErr(); err != nil {
			return err
		}
		if err := consumer.PollFetches(ctx).Err(); err != nil {
			return err
		}
	}
	return nil
}

func (b *broker) close() {
	b.bulk.Close()
	b.prompt.Close()
	b.stop()
}

// startKfake uses a child process, so that the broker's heap and CPU time are not the app's.
func startKfake(ctx context.Context, _ string) (address string, stop func(), err error) {
	cmd := exec.CommandContext(ctx, self())
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"=kfake"), os.Stderr
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return "", nil, err
	}
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	if address, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		stop()
	}
	return strings.TrimSpace(address), stop, err
}

// serveKfake prints its address, and serves until its standard input closes with the benchmark.
func serveKfake() error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		return err
	}
	defer cluster.Close()
	fmt.Println(cluster.ListenAddrs()[0])
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func startApacheKafka(ctx context.Context, dir string) (address string, stop func(), err error) {
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", nil, fmt.Errorf("looking for the checkout: %w", err)
	}
	script, dir := filepath.Join(filepath.Dir(strings.TrimSpace(string(module))), "scripts", "kafka"), filepath.Join(dir, "kafka")
	stop = func() { _ = exec.CommandContext(context.WithoutCancel(ctx), script, "stop", dir).Run() }
	cmd := exec.CommandContext(ctx, script, "start", dir)
	// The script's own JVM flags favour a quick start over speed. The environment may override these.
	cmd.Env, cmd.Stderr = append([]string{"KAFKA_JVM_FLAGS=-XX:+UseG1GC", "KAFKA_HEAP=1g"}, os.Environ()...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		stop()
	}
	return strings.TrimSpace(string(out)), stop, err
}

func (b *broker) createTopic(ctx context.Context, topic string, partitions int) error {
	if _, err := b.admin.CreateTopic(ctx, int32(partitions), 1, nil, topic); err != nil {
		return fmt.Errorf("creating topic %s: %w", topic, err)
	}
	return nil
}

// deleteTopic frees the broker's memory or disk. A failure costs no more than that.
func (b *broker) deleteTopic(ctx context.Context, topic string) {
	_, _ = b.admin.DeleteTopic(ctx, topic)
}

func (b *broker) committed(ctx context.Context, group, topic string) (map[int32]int64, error) {
	fetched, err := b.admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", group, err)
	}
	offsets := map[int32]int64{}
	for partition, offset := range fetched[topic] {
		if offset.Err == nil && offset.At >= 0 {
			offsets[partition] = offset.At
		}
	}
	return offsets, nil
}

// size counts a topic's records.
func (b *broker) size(ctx context.Context, topic string) (records int64, err error) {
	ends, err := b.admin.ListEndOffsets(ctx, topic)
	ends.Each(func(end kadm.ListedOffset) { records += max(end.Offset, 0) })
	return records, err
}
