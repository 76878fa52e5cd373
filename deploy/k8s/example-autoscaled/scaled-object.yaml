apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: orders
spec:
  scaleTargetRef:
    name: orders
  minReplicaCount: 2
  # The topic's partition count: a member beyond it would idle.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - type: Pods
              value: 1
              periodSeconds: 120
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        topic: orders
        consumerGroup: order-processors
        offsetResetPolicy: earliest
        # Records of lag for each pod.
        lagThreshold: "5000"
        # Caps the pods at the partitions that the topic has now.
        allowIdleConsumers: "false"
        # More pods do nothing for a paused partition, or one that waits for a failing record.
        excludePersistentLag: "true"
