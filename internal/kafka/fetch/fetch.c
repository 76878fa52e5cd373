#include "fetch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// Like Go's own allocations, ours end the process when memory runs out.
[[nodiscard]] static void *allocated(void *memory) {
  if (memory == nullptr) {
    abort();
  }
  return memory;
}

// headers_of returns nullptr for a message without headers. librdkafka parses them once.
static rd_kafka_headers_t *headers_of(const rd_kafka_message_t *raw) {
  rd_kafka_headers_t *headers = nullptr;
  return raw->err == 0 && rd_kafka_message_headers(raw, &headers) == 0 ? headers : nullptr;
}

static void list_headers(fetch_batch *batch) {
  rd_kafka_headers_t *parsed[FETCH_MOST_MESSAGES];
  size_t total = 0;
  for (size_t i = 0; i < batch->count; i++) {
    fetch_message *message = &batch->messages[i];
    parsed[i] = headers_of(message->raw);
    message->header_count = parsed[i] == nullptr ? 0 : rd_kafka_header_cnt(parsed[i]);
    total += message->header_count;
  }
  if (total > batch->header_capacity) {
    batch->headers = allocated(realloc(batch->headers, total * sizeof *batch->headers));
    batch->header_capacity = total;
  }
  fetch_header *header = batch->headers;
  for (size_t i = 0; i < batch->count; i++) {
    batch->messages[i].headers = header;
    for (size_t j = 0; j < batch->messages[i].header_count; j++, header++) {
      rd_kafka_header_get_all(parsed[i], j, &header->name, &header->value, &header->value_size);
      header->name_size = strlen(header->name);
    }
  }
}

void fetch_take(rd_kafka_queue_t *queue, fetch_batch *batch, int timeout_ms, size_t most_bytes) {
  rd_kafka_message_t *raw[FETCH_MOST_MESSAGES];
  size_t bytes = 0;
  size_t largest = 1;
  // librdkafka waits until it has as many as it is asked for, so only the first message is waited for.
  for (size_t wanted = 1; wanted > 0; timeout_ms = 0) {
    const ssize_t got = rd_kafka_consume_batch_queue(queue, timeout_ms, raw, wanted);
    for (ssize_t i = 0; i < got; i++) {
      batch->messages[batch->count++] = (fetch_message){
          .raw = raw[i],
          .timestamp_ms = rd_kafka_message_timestamp(raw[i], nullptr),
          .leader_epoch = rd_kafka_message_leader_epoch(raw[i]),
      };
      const size_t size = raw[i]->key_len + raw[i]->len;
      bytes += size;
      largest = size > largest ? size : largest;
    }
    if (got < (ssize_t)wanted || bytes >= most_bytes) {
      break;
    }
    const size_t fitting = 1 + (most_bytes - bytes) / largest;
    const size_t slots = FETCH_MOST_MESSAGES - batch->count;
    wanted = fitting < slots ? fitting : slots;
  }
  list_headers(batch);
}

void fetch_clear(fetch_batch *batch) {
  for (size_t i = 0; i < batch->count; i++) {
    rd_kafka_message_destroy(batch->messages[i].raw);
  }
  batch->count = 0;
}

int fetch_start(rd_kafka_t *client, rd_kafka_topic_t *topic, int32_t partition, int64_t offset, int32_t leader_epoch,
                rd_kafka_queue_t *queue) {
  if (rd_kafka_consume_start_queue(topic, partition, offset, queue) != 0) {
    return rd_kafka_last_error();
  }
  if (leader_epoch < 0) {
    return 0;
  }
  // Only a seek takes a leader epoch. It discards whatever was fetched since the start.
  const char *name = rd_kafka_topic_name(topic);
  rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);
  rd_kafka_topic_partition_set_leader_epoch(rd_kafka_topic_partition_list_add(list, name, partition), leader_epoch);
  rd_kafka_topic_partition_list_set_offset(list, name, partition, offset);
  constexpr int no_timeout = -1; // Only the client's own thread is waited for.
  rd_kafka_error_t *error = rd_kafka_seek_partitions(client, list, no_timeout);
  const int code = rd_kafka_error_code(error);
  rd_kafka_error_destroy(error);
  rd_kafka_topic_partition_list_destroy(list);
  return code;
}

struct fetch_meter {
  atomic_size_t sum, largest;
};

static int on_response(rd_kafka_t *, int, const char *, int32_t, int16_t api_key, int16_t, int32_t, size_t size,
                       int64_t, int, void *opaque) {
  constexpr int16_t fetch_api_key = 1;
  fetch_meter *meter = opaque;
  if (api_key == fetch_api_key) {
    meter->sum += size;
    size_t largest = meter->largest;
    while (size > largest && !atomic_compare_exchange_weak(&meter->largest, &largest, size)) {
    }
  }
  return 0;
}

static int on_new(rd_kafka_t *client, const rd_kafka_conf_t *, void *meter, char *, size_t) {
  return rd_kafka_interceptor_add_on_response_received(client, "pushka", on_response, meter);
}

// These errors are of failed connections, which the log has too, and of missing topics, which are retried.
static void ignore_error(rd_kafka_t *, int, const char *, void *) {}

fetch_meter *fetch_prepare(rd_kafka_conf_t *conf) {
  fetch_meter *meter = allocated(calloc(1, sizeof *meter));
  rd_kafka_conf_interceptor_add_on_new(conf, "pushka", on_new, meter);
  rd_kafka_conf_set_error_cb(conf, ignore_error);
  // librdkafka offers OAUTHBEARER only to a client that takes requests for tokens.
  rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_LOG | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH);
  return meter;
}

void fetch_read_meter(fetch_meter *meter, size_t *sum, size_t *largest) {
  *sum = atomic_exchange(&meter->sum, 0);
  *largest = atomic_exchange(&meter->largest, 0);
}
