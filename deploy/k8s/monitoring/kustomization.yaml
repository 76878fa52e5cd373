# Scraping and alerts for the Prometheus Operator, and a dashboard for Grafana's sidecar to load.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - pod-monitor.yaml
  - alerts.yaml

configMapGenerator:
  - name: pushka-dashboard
    files:
      - pushka.json=dashboard.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
