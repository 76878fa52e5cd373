apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        pushka-sidecar: "true"
    spec:
      # drain_timeout (35s by default), up to 10s to commit and leave, and then the app's own shutdown.
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: pushka
          image: pushka
          # Makes it a native sidecar: started before the app, and stopped after it.
          restartPolicy: Always
          args: [run]
          env:
            - name: PUSHKA_CONFIG
              value: /etc/pushka/pushka.yaml
            # Probes and the app's hook come from the kubelet to the pod's address, not to loopback.
            - name: PUSHKA_METRICS
              value: ":9464"
          ports:
            - name: pushka-metrics
              containerPort: 9464
          lifecycle:
            # Runs as soon as the pod is deleted, whereas SIGTERM comes only after the app has gone.
            preStop:
              exec:
                command: [/usr/local/bin/pushka, drain]
          # The app starts only once this passes, so it must not ask about the app. Nothing probes
          # /readyz, which would take the app's own API down with Kafka.
          startupProbe:
            httpGet:
              path: /livez
              port: pushka-metrics
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /livez
              port: pushka-metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
            # The hook runs before this restart too, and a stuck sidecar never finishes its drain.
            terminationGracePeriodSeconds: 10
          # Memory is 3 × buffer + 128Mi, here for the default of 64MiB.
          resources:
            requests:
              cpu: 100m
              memory: 320Mi
            limits:
              memory: 320Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: pushka-config
              mountPath: /etc/pushka
              readOnly: true
      volumes:
        - name: pushka-config
          configMap:
            name: pushka
