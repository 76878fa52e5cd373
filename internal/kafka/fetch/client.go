// Package fetch is a Kafka client that belongs to no group: it fetches partitions from given offsets, and
// hands their records over by the hundred. It calls librdkafka's C API, because confluent-kafka-go takes
// several C calls for each record, and leaves the partition out of its errors.
package fetch

// // The folder is named so that Go caches this package for each checkout. Under -trimpath, go vet would otherwise look
// // for its files in whichever checkout built it first.
// #cgo CFLAGS: -I${SRCDIR} -std=c23
// #include <stdlib.h>
// #include "fetch.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// Oldest, as an offset to start at, is the beginning of the log.
const Oldest = int64(kafka.OffsetBeginning)

// Client is used by one goroutine at a time. Any other may call Interrupt and the methods that set
// credentials, until Close.
type Client struct {
	handle *C.rd_kafka_t
	// records has the messages of all partitions, and events the log.
	records, events *C.rd_kafka_queue_t
	batch           *C.fetch_batch
	meter           *C.fetch_meter
	topics          map[string]*C.rd_kafka_topic_t
	names           map[*C.rd_kafka_topic_t]string
	started         map[record.TopicPartition]bool
	messages        []Message

	closing atomic.Bool
	logging sync.WaitGroup
}

// New makes a client with librdkafka's properties. It calls log from a goroutine of its own.
func New(properties map[string]string, log func(kafka.LogEvent)) (*Client, error) {
	conf := C.rd_kafka_conf_new()
	meter := C.fetch_prepare(conf)
	handle, err := newHandle(conf, properties)
	if err != nil {
		C.rd_kafka_conf_destroy(conf)
		C.free(unsafe.Pointer(meter))
		return nil, err
	}
	c := &Client{
		handle: handle, meter: meter, records: C.rd_kafka_queue_new(handle), events: C.rd_kafka_queue_get_main(handle),
		batch:  (*C.fetch_batch)(C.malloc(C.sizeof_fetch_batch)),
		topics: map[string]*C.rd_kafka_topic_t{}, names: map[*C.rd_kafka_topic_t]string{}, started: map[record.TopicPartition]bool{},
	}
	clear(unsafe.Slice((*byte)(unsafe.Pointer(c.batch)), C.sizeof_fetch_batch))
	C.rd_kafka_set_log_queue(handle, c.events)
	c.logging.Go(func() { c.serveEvents(log) })
	return c, nil
}

// newHandle takes conf over, unless it fails.
func newHandle(conf *C.rd_kafka_conf_t, given map[string]string) (*C.rd_kafka_t, error) {
	properties := maps.Clone(given)
	properties["log.queue"] = "true"
	// A plugin's own properties are known only once it is loaded.
	const plugins = "plugin.library.paths"
	names := slices.Sorted(maps.Keys(properties))
	if i := slices.Index(names, plugins); i > 0 {
		names[0], names[i] = names[i], names[0]
	}
	var texts cStrings
	defer texts.free()
	var why problem
	for _, name := range names {
		if C.rd_kafka_conf_set(conf, texts.add(name), texts.add(properties[name]), &why[0], C.size_t(len(why))) != 0 {
			return nil, fmt.Errorf("property %s: %w", name, why.err())
		}
	}
	handle := C.rd_kafka_new(C.RD_KAFKA_CONSUMER, conf, &why[0], C.size_t(len(why)))
	if handle == nil {
		return nil, why.err()
	}
	return handle, nil
}

// serveEvents passes the log on. It drops the requests for tokens, which the owner sets on its own clock.
func (c *Client) serveEvents(log func(kafka.LogEvent)) {
	const noTimeout = -1
	name := C.GoString(C.rd_kafka_name(c.handle))
	for !c.closing.Load() {
		event := C.rd_kafka_queue_poll(c.events, noTimeout)
		if event == nil {
			continue
		}
		var tag, text *C.char
		var level C.int
		//nolint:gocritic // It misreads cgo's checks of the arguments.
		if C.rd_kafka_event_log(event, &tag, &text, &level) == 0 {
			log(kafka.LogEvent{Name: name, Tag: C.GoString(tag), Message: C.GoString(text), Level: int(level), Timestamp: time.Now()})
		}
		C.rd_kafka_event_destroy(event)
	}
}

// Start fetches a partition from an offset, and drops what was fetched for it before. With a leader epoch
// other than -1, the client first asks the leader whether its log reaches that offset in that epoch.
func (c *Client) Start(tp record.TopicPartition, offset int64, leaderEpoch int32) error {
	c.Stop(tp)
	topic := c.topics[tp.Topic]
	if topic == nil {
		var texts cStrings
		defer texts.free()
		if topic = C.rd_kafka_topic_new(c.handle, texts.add(tp.Topic), nil); topic == nil {
			return fmt.Errorf("the Kafka client refuses the topic %q", tp.Topic)
		}
		c.topics[tp.Topic], c.names[topic] = topic, tp.Topic
	}
	c.started[tp] = true
	return codeError(C.fetch_start(c.handle, topic, C.int32_t(tp.Partition), C.int64_t(offset), C.int32_t(leaderEpoch), c.records))
}

// Stop fetches no more of a partition, and drops its records that Take has not returned yet.
func (c *Client) Stop(tp record.TopicPartition) {
	if c.started[tp] {
		delete(c.started, tp)
		// This fails only for a partition that the client does not know, and so is not fetching.
		C.rd_kafka_consume_stop(c.topics[tp.Topic], C.int32_t(tp.Partition))
	}
}

// Take waits for a message, and returns it with those that are there already, up to about mostBytes.
// They are valid until the next Take.
func (c *Client) Take(wait time.Duration, mostBytes int64) []Message {
	C.fetch_clear(c.batch)
	C.fetch_take(c.records, c.batch, C.int(wait.Milliseconds()), C.size_t(mostBytes))
	c.messages = c.messages[:0]
	var topic *C.rd_kafka_topic_t
	var name string
	for i := range c.batch.count {
		m := &c.batch.messages[i]
		if m.raw.rkt != topic {
			topic, name = m.raw.rkt, c.names[m.raw.rkt]
		}
		c.messages = append(c.messages, Message{
			Partition: record.TopicPartition{Topic: name, Partition: int32(m.raw.partition)},
			Offset:    int64(m.raw.offset), LeaderEpoch: int32(m.leader_epoch), c: m,
		})
	}
	return c.messages
}

// Interrupt ends the wait of the Take that is under way, or else of the next.
func (c *Client) Interrupt() { C.rd_kafka_queue_yield(c.records) }

// LogStart is the offset at which a partition's log began at the last fetch; negative if unknown.
func (c *Client) LogStart(tp record.TopicPartition) int64 {
	var texts cStrings
	defer texts.free()
	var low, high C.int64_t = -1, -1
	C.rd_kafka_get_watermark_offsets(c.handle, texts.add(tp.Topic), C.int32_t(tp.Partition), &low, &high)
	return int64(low)
}

// Traffic returns the sum and the largest of the fetch responses since the last call, in bytes on the wire.
func (c *Client) Traffic() (sum, largest int64) {
	var cSum, cLargest C.size_t
	C.fetch_read_meter(c.meter, &cSum, &cLargest)
	return int64(cSum), int64(cLargest)
}

// SetSaslCredentials sets the login for the next connections.
func (c *Client) SetSaslCredentials(username, password string) error {
	var texts cStrings
	defer texts.free()
	failure := C.rd_kafka_sasl_set_credentials(c.handle, texts.add(username), texts.add(password))
	defer C.rd_kafka_error_destroy(failure)
	return codeError(C.rd_kafka_error_code(failure))
}

// SetOAuthBearerToken sets the token for the next connections, and for those that must sign in again.
func (c *Client) SetOAuthBearerToken(token kafka.OAuthBearerToken) error {
	var texts cStrings
	defer texts.free()
	var extensions []*C.char
	for name, value := range token.Extensions {
		extensions = append(extensions, texts.add(name), texts.add(value))
	}
	var why problem
	if C.rd_kafka_oauthbearer_set_token(c.handle, texts.add(token.TokenValue), C.int64_t(token.Expiration.UnixMilli()),
		texts.add(token.Principal), unsafe.SliceData(extensions), C.size_t(len(extensions)), &why[0], C.size_t(len(why))) != 0 {
		return why.err()
	}
	return nil
}

// Close releases the client. It waits for the client's threads, one of which may be looking up a name.
func (c *Client) Close() {
	c.closing.Store(true)
	C.rd_kafka_queue_yield(c.events)
	c.logging.Wait()
	C.fetch_clear(c.batch)
	for tp := range c.started {
		c.Stop(tp)
	}
	C.rd_kafka_queue_destroy(c.records)
	C.rd_kafka_queue_destroy(c.events)
	for _, topic := range c.topics {
		C.rd_kafka_topic_destroy(topic)
	}
	C.rd_kafka_destroy(c.handle)
	C.free(unsafe.Pointer(c.batch.headers))
	C.free(unsafe.Pointer(c.batch))
	C.free(unsafe.Pointer(c.meter))
}

func codeError(code C.int) error {
	if code == 0 {
		return nil
	}
	return kafka.NewError(kafka.ErrorCode(code), kafka.ErrorCode(code).String(), false)
}

// problem is room for librdkafka to word an error.
type problem [512]C.char

func (p *problem) err() error {
	return errors.New(cmp.Or(C.GoString(&p[0]), "the Kafka client gave no reason"))
}

// cStrings are copies of strings in C's memory.
type cStrings []*C.char

func (s *cStrings) add(text string) *C.char {
	*s = append(*s, C.CString(text))
	return (*s)[len(*s)-1]
}

func (s *cStrings) free() {
	for _, text := range *s {
		C.free(unsafe.Pointer(text))
	}
}
