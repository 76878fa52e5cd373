apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: orders

resources:
  - namespace.yaml
  - deployment.yaml
  - disruption-budget.yaml

components:
  - ../sidecar

# The generated name carries a hash of the file, so a change to it rolls the pods.
configMapGenerator:
  - name: pushka
    files:
      - pushka.yaml

# Put your own registry's names here.
images:
  - name: pushka
    newName: registry.example.com/pushka
    newTag: v1
  - name: orders
    newName: registry.example.com/orders
    newTag: v1
