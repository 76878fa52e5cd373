# The example, with scaling on lag and with monitoring. Needs KEDA and the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orders

resources:
  - ../example
  - scaled-object.yaml

components:
  - ../monitoring

patches:
  # Otherwise each apply would undo the autoscaler's choice.
  - target:
      kind: Deployment
      name: orders
    patch: |
      - op: remove
        path: /spec/replicas
