package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/bench/report"
	"github.com/pushka-sidecar/pushka/test/bench/workload"
)

const (
	bareProducer = "bare-producer"
	publishGRPC  = "publish-grpc"
	publishHTTP  = "publish-http"

	// The app publishes with this many calls at once, and this many records in each.
	publishers, publishBatch = 8, 500
)

// published is the records that are written over and over.
var published = like(20*publishBatch, nil)

// publish measures how fast a topic grows. The sidecar's own subscription is to a quiet one.
func (t *trial) publish(ctx context.Context) (report.Figures, error) {
	quiet, err := t.backlog(ctx, t.scenario.load)
	if err != nil {
		return nil, err
	}
	output, err := t.emptyTopic(ctx, published)
	if err != nil {
		return nil, err
	}
	defer t.broker.deleteTopic(ctx, output.topic)
	t.config = fmt.Sprintf("publish: {topics: [%s]}", output.topic)
	t.gateway.env = append([]string{"OUTPUT=" + output.topic}, t.gateway.env...)
	if err := t.serve(ctx, quiet); err != nil {
		return nil, err
	}

	var confirmed int64
	calling, stopCalling := context.WithCancel(ctx)
	caller, calling := errgroup.WithContext(calling)
	if t.gateway.isPushka() {
		caller.Go(func() (err error) {
			confirmed, err = t.keepPublishing(calling, output)
			return err
		})
	}
	figures, err := t.growth(calling, output.topic)
	stopCalling()
	if err := cmp.Or(caller.Wait(), err); err != nil {
		return nil, err
	}
	stored, err := t.broker.size(ctx, output.topic)
	if err == nil && stored < confirmed {
		err = fmt.Errorf("the sidecar confirmed %d records, and the topic has %d", confirmed, stored)
	}
	return figures, errors.Join(err, t.stop())
}

func (t *trial) growth(ctx context.Context, topic string) (report.Figures, error) {
	var sizeErr error
	size := func() (records int64) {
		if sizeErr == nil {
			records, sizeErr = t.broker.size(ctx, topic)
		}
		return records
	}
	if err := t.await(ctx, "its first record", startPatience, func() (bool, int64) { return size() > 0 || sizeErr != nil, 0 }); err != nil {
		return nil, err
	}
	if err := t.hold(ctx, t.Warmup, never); err != nil {
		return nil, err
	}
	t.startProfile(context.WithoutCancel(ctx), t.Duration)
	start := t.read(size())
	if err := t.hold(ctx, t.Duration, never); err != nil {
		return nil, err
	}
	figures := t.read(size()).since(start)
	figures[report.RSS] = t.process.peakRSS()
	return figures, sizeErr
}

// publishCalls returns the calls that publish the records, in the gateway's protocol. The requests are made beforehand.
func (t *trial) publishCalls(output *backlog, conn *grpc.ClientConn) (calls []func(context.Context) error) {
	for first := 0; first < output.Records; first += publishBatch {
		request := &pushkav1.PublishRequest{Topic: output.topic}
		var inJSON []map[string]any
		for n := first; n < first+publishBatch; n++ {
			r := output.Record(output.topic, n)
			header := &pushkav1.Header{Key: r.Headers[0].Key, Value: r.Headers[0].Value}
			request.Records = append(request.Records,
				&pushkav1.PublishRecord{Key: r.Key, Content: &pushkav1.PublishRecord_Value{Value: r.Value}, Headers: []*pushkav1.Header{header}})
			inJSON = append(inJSON, map[string]any{"key": r.Key, "value": r.Value, "headers": []*pushkav1.Header{header}})
		}
		body, _ := json.Marshal(map[string]any{"records": inJSON}) // these types cannot fail
		calls = append(calls, func(ctx context.Context) error {
			if t.gateway.protocol == httpBatch {
				return fetch(ctx, t.control+"/v1/publish/"+output.topic+"/batch", body, io.Discard)
			}
			_, err := pushkav1.NewPublisherServiceClient(conn).Publish(ctx, request)
			return err
		})
	}
	return calls
}

// keepPublishing is the app's side. It publishes until ctx ends, and returns how many records were confirmed.
func (t *trial) keepPublishing(ctx context.Context, output *backlog) (int64, error) {
	conn, err := grpc.NewClient(strings.TrimPrefix(t.control, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	var (
		calls     = t.publishCalls(output, conn)
		callers   errgroup.Group
		confirmed atomic.Int64
	)
	for caller := range publishers {
		callers.Go(func() error {
			for i := caller; ; i++ {
				err := calls[i%len(calls)](ctx)
				if ctx.Err() != nil {
					return nil
				}
				if err != nil {
					return fmt.Errorf("publishing: %w", err)
				}
				confirmed.Add(publishBatch)
			}
		})
	}
	err = callers.Wait()
	return confirmed.Load(), err
}

// produceBare is the ceiling for publishing: the same client with the same guarantees, in a loop.
func produceBare() error {
	producer, err := kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": os.Getenv("BROKERS"), "enable.idempotence": true, "compression.type": "lz4",
		"partitioner": "murmur2_random", "go.delivery.report.fields": "none",
	})
	if err != nil {
		return err
	}
	topic, plan := os.Getenv("OUTPUT"), workload.New(published)
	messages := make([]kafka.Message, plan.Records)
	for n := range messages {
		r := plan.Record(topic, n)
		messages[n] = kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &topic, Partition: kafka.PartitionAny},
			Key: r.Key, Value: r.Value, Headers: []kafka.Header{{Key: r.Headers[0].Key, Value: r.Headers[0].Value}}}
	}
	// The goroutine ends with the process.
	failure := make(chan error, 1)
	go func() {
		for event := range producer.Events() {
			if m, ok := event.(*kafka.Message); ok && m.TopicPartition.Error != nil {
				failure <- m.TopicPartition.Error
			}
		}
	}()
	for n := 0; len(failure) == 0; {
		err := producer.Produce(&messages[n%len(messages)], nil)
		switch refusal, _ := errors.AsType[kafka.Error](err); {
		case err == nil:
			n++
		case refusal.Code() == kafka.ErrQueueFull:
			time.Sleep(time.Millisecond)
		default:
			return err
		}
	}
	return <-failure
}
