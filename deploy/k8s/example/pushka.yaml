kafka:
  brokers: [kafka.kafka.svc:9092]
subscriptions:
  - topics: [orders]
    group: order-processors
    target:
      url: grpc://127.0.0.1:50051
