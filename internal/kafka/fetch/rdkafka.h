// The part of librdkafka's public API that this package calls. The symbols come from the archive that
// confluent-kafka-go links, whose header cgo cannot include from another module.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct rd_kafka_s rd_kafka_t;
typedef struct rd_kafka_conf_s rd_kafka_conf_t;
typedef struct rd_kafka_error_s rd_kafka_error_t;
typedef struct rd_kafka_headers_s rd_kafka_headers_t;
typedef struct rd_kafka_op_s rd_kafka_event_t;
typedef struct rd_kafka_queue_s rd_kafka_queue_t;
typedef struct rd_kafka_topic_s rd_kafka_topic_t;
typedef struct rd_kafka_topic_partition_s rd_kafka_topic_partition_t;
typedef struct rd_kafka_topic_partition_list_s rd_kafka_topic_partition_list_t;

typedef struct {
  int err;
  rd_kafka_topic_t *rkt;
  int32_t partition;
  void *payload;
  size_t len;
  void *key;
  size_t key_len;
  int64_t offset;
  void *reserved;
} rd_kafka_message_t;

enum {
  RD_KAFKA_CONSUMER = 1,
  RD_KAFKA_EVENT_LOG = 0x4,
  RD_KAFKA_EVENT_ERROR = 0x8,
  RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH = 0x100,
};

// Configuration.
typedef int on_new_t(rd_kafka_t *, const rd_kafka_conf_t *, void *opaque, char *problem, size_t problem_size);
typedef int on_response_t(rd_kafka_t *, int socket, const char *broker, int32_t broker_id, int16_t api_key,
                          int16_t api_version, int32_t correlation_id, size_t size, int64_t round_trip, int err,
                          void *opaque);
typedef void on_error_t(rd_kafka_t *, int err, const char *reason, void *opaque);

rd_kafka_conf_t *rd_kafka_conf_new(void);
void rd_kafka_conf_destroy(rd_kafka_conf_t *);
int rd_kafka_conf_set(rd_kafka_conf_t *, const char *name, const char *value, char *problem, size_t problem_size);
void rd_kafka_conf_set_events(rd_kafka_conf_t *, int events);
void rd_kafka_conf_set_error_cb(rd_kafka_conf_t *, on_error_t *);
int rd_kafka_conf_interceptor_add_on_new(rd_kafka_conf_t *, const char *name, on_new_t *, void *opaque);
int rd_kafka_interceptor_add_on_response_received(rd_kafka_t *, const char *name, on_response_t *, void *opaque);

// Clients.
rd_kafka_t *rd_kafka_new(int type, rd_kafka_conf_t *, char *problem, size_t problem_size);
void rd_kafka_destroy(rd_kafka_t *);
const char *rd_kafka_name(const rd_kafka_t *);
int rd_kafka_last_error(void);
int rd_kafka_error_code(const rd_kafka_error_t *);
void rd_kafka_error_destroy(rd_kafka_error_t *);
rd_kafka_error_t *rd_kafka_sasl_set_credentials(rd_kafka_t *, const char *username, const char *password);
int rd_kafka_oauthbearer_set_token(rd_kafka_t *, const char *token, int64_t expires_ms, const char *principal,
                                   const char **extensions, size_t extension_count, char *problem,
                                   size_t problem_size);

// Queues and events.
rd_kafka_queue_t *rd_kafka_queue_new(rd_kafka_t *);
rd_kafka_queue_t *rd_kafka_queue_get_main(rd_kafka_t *);
void rd_kafka_queue_destroy(rd_kafka_queue_t *);
void rd_kafka_queue_yield(rd_kafka_queue_t *);
int rd_kafka_set_log_queue(rd_kafka_t *, rd_kafka_queue_t *);
rd_kafka_event_t *rd_kafka_queue_poll(rd_kafka_queue_t *, int timeout_ms);
int rd_kafka_event_log(rd_kafka_event_t *, const char **tag, const char **text, int *level);
void rd_kafka_event_destroy(rd_kafka_event_t *);

// Partitions.
rd_kafka_topic_t *rd_kafka_topic_new(rd_kafka_t *, const char *name, void *conf);
void rd_kafka_topic_destroy(rd_kafka_topic_t *);
const char *rd_kafka_topic_name(const rd_kafka_topic_t *);
int rd_kafka_consume_start_queue(rd_kafka_topic_t *, int32_t partition, int64_t offset, rd_kafka_queue_t *);
int rd_kafka_consume_stop(rd_kafka_topic_t *, int32_t partition);
int rd_kafka_get_watermark_offsets(rd_kafka_t *, const char *topic, int32_t partition, int64_t *low, int64_t *high);
rd_kafka_topic_partition_list_t *rd_kafka_topic_partition_list_new(int size);
rd_kafka_topic_partition_t *rd_kafka_topic_partition_list_add(rd_kafka_topic_partition_list_t *, const char *topic,
                                                              int32_t partition);
int rd_kafka_topic_partition_list_set_offset(rd_kafka_topic_partition_list_t *, const char *topic, int32_t partition,
                                             int64_t offset);
void rd_kafka_topic_partition_set_leader_epoch(rd_kafka_topic_partition_t *, int32_t leader_epoch);
void rd_kafka_topic_partition_list_destroy(rd_kafka_topic_partition_list_t *);
rd_kafka_error_t *rd_kafka_seek_partitions(rd_kafka_t *, rd_kafka_topic_partition_list_t *, int timeout_ms);

// Messages.
ssize_t rd_kafka_consume_batch_queue(rd_kafka_queue_t *, int timeout_ms, rd_kafka_message_t **, size_t most);
int64_t rd_kafka_message_timestamp(const rd_kafka_message_t *, int *type);
int32_t rd_kafka_message_leader_epoch(const rd_kafka_message_t *);
int rd_kafka_message_headers(const rd_kafka_message_t *, rd_kafka_headers_t **);
size_t rd_kafka_header_cnt(const rd_kafka_headers_t *);
int rd_kafka_header_get_all(const rd_kafka_headers_t *, size_t index, const char **name, const void **value,
                            size_t *size);
void rd_kafka_message_destroy(rd_kafka_message_t *);
