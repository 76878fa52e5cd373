apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: pushka
spec:
  selector:
    matchLabels:
      pushka-sidecar: "true"
  podMetricsEndpoints:
    - port: pushka-metrics
      interval: 30s
