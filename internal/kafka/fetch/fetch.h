// What is done in C, so that Go makes one call for hundreds of records.
#pragma once

#include "rdkafka.h"

enum { FETCH_MOST_MESSAGES = 512 };

typedef struct {
  const char *name;
  const void *value;
  size_t name_size, value_size;
} fetch_header;

// fetch_message adds to a message what librdkafka tells only through calls.
typedef struct {
  rd_kafka_message_t *raw;
  int64_t timestamp_ms;
  int32_t leader_epoch;
  const fetch_header *headers;
  size_t header_count;
} fetch_message;

// fetch_batch holds the messages of one fetch_take. All zeros is an empty batch.
typedef struct {
  fetch_message messages[FETCH_MOST_MESSAGES];
  size_t count;
  fetch_header *headers;
  size_t header_capacity;
} fetch_batch;

// fetch_take waits up to timeout_ms for a message, and then adds those that are there already, until they
// have about most_bytes. The batch must be empty.
void fetch_take(rd_kafka_queue_t *, fetch_batch *, int timeout_ms, size_t most_bytes);

// fetch_clear destroys the batch's messages.
void fetch_clear(fetch_batch *);

// fetch_start begins to fetch a partition into a queue. It returns an error code, or zero.
int fetch_start(rd_kafka_t *, rd_kafka_topic_t *, int32_t partition, int64_t offset, int32_t leader_epoch,
                rd_kafka_queue_t *);

// fetch_meter counts the bytes of a client's fetch responses. It must be freed after the client.
typedef struct fetch_meter fetch_meter;

// fetch_prepare sets a client's callbacks, and returns its meter.
fetch_meter *fetch_prepare(rd_kafka_conf_t *);

// fetch_read_meter gives the sum and the largest of the responses since the last call.
void fetch_read_meter(fetch_meter *, size_t *sum, size_t *largest);
