package k8s_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func kustomize(t *testing.T, dir string) string {
	t.Helper()
	manifests, err := run("", "kubectl", "kustomize", "--kubeconfig", os.DevNull, dir)
	must(t, err)
	return manifests
}

func TestTheAPIServerAcceptsTheExamples(t *testing.T) {
	t.Parallel()
	server := startAPIServer(t)
	must(t, server.apply(kustomize(t, "example")))

	t.Run("the pod meets the restricted profile", func(t *testing.T) {
		spec, err := server.kubectl("", "get", "deployment/orders", "-n", "orders", "-o", "jsonpath={.spec.template.spec}")
		must(t, err)
		pod := `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %q, "namespace": "orders"}, "spec": %s}`
		must(t, server.apply(fmt.Sprintf(pod, "as-shipped", spec)))

		lax := strings.Replace(spec, `"allowPrivilegeEscalation":false`, `"allowPrivilegeEscalation":true`, 1)
		if err := server.apply(fmt.Sprintf(pod, "lax", lax)); err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			t.Errorf("the profile is not enforced: %v", err)
		}
	})

	t.Run("with KEDA and the Prometheus Operator", func(t *testing.T) {
		definitions := os.Getenv("PUSHKA_TEST_CRDS")
		if definitions == "" {
			t.Skip("set PUSHKA_TEST_CRDS to a directory with the definitions of ScaledObject, PodMonitor and PrometheusRule")
		}
		_, err := server.kubectl("", "create", "-f", definitions)
		must(t, err)
		_, err = server.kubectl("", "wait", "--for=condition=Established", "--timeout=90s", "crd", "--all")
		must(t, err)
		must(t, server.apply(kustomize(t, "example-autoscaled")))
	})
}

func TestTheComponentFitsAnyLabelledDeploymentAndNoOther(t *testing.T) {
	t.Parallel()
	needTools(t, "kubectl")
	const deployment = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, labels: {pushka-sidecar: "%t"}}
spec:
  template:
    spec:
      initContainers: [{name: own-init}]
      containers: [{name: oddly-named, lifecycle: {postStart: {exec: {command: [own-hook]}}}}]
      volumes: [{name: own-volume}]
`
	dir := t.TempDir()
	must(t, os.CopyFS(dir+"/sidecar", os.DirFS("sidecar")))
	write(t, dir, "apps.yaml", fmt.Sprintf(deployment, "a-consumer", true)+fmt.Sprintf(deployment, "b-bystander", false))
	write(t, dir, "kustomization.yaml", "resources: [apps.yaml]\ncomponents: [sidecar]\n")

	documents := strings.Split(kustomize(t, dir), "\n---\n")
	if len(documents) != 2 {
		t.Fatalf("got %d resources, want the two Deployments:\n%s", len(documents), documents)
	}
	for _, added := range []string{"restartPolicy: Always", "path: /drained", "name: pushka-config"} {
		if !strings.Contains(documents[0], added) || strings.Contains(documents[1], added) {
			t.Errorf("%q should be in the first alone:\n%s", added, documents)
		}
	}
	for _, own := range []string{"own-init", "oddly-named", "own-hook", "own-volume"} {
		if !strings.Contains(documents[0], own) {
			t.Errorf("%s is lost:\n%s", own, documents[0])
		}
	}
}
