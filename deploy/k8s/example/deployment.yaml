apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
  labels:
    pushka-sidecar: "true"
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: orders
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: orders
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        # Listens on 127.0.0.1:50051, so that only its sidecar can hand it records.
        - name: app
          image: orders
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
