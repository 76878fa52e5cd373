# Copied into the app's container, and never sent to the cluster.
apiVersion: pushka.local/v1
kind: AppHook
metadata:
  name: pushka
  annotations:
    config.kubernetes.io/local-config: "true"
# Holds back the app's SIGTERM until the sidecar has drained. The port is a number because the
# kubelet looks up names only in the hook's own container.
preStop:
  httpGet:
    path: /drained
    port: 9464
