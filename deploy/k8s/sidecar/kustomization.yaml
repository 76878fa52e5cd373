# Adds Pushka to every Deployment labelled pushka-sidecar: "true". The app must be the pod's first
# container, and a ConfigMap named pushka must hold pushka.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - app-hook.yaml

patches:
  - path: sidecar.yaml
    target:
      kind: Deployment
      labelSelector: pushka-sidecar=true

# A patch would need the app container's name, or would drop its postStart hook.
replacements:
  - source:
      kind: AppHook
      fieldPath: preStop
    targets:
      - select:
          kind: Deployment
          labelSelector: pushka-sidecar=true
        fieldPaths:
          - spec.template.spec.containers.0.lifecycle.preStop
        options:
          create: true
