package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/test/harness"
)

const manifestDir = "../../deploy/k8s/"

// readManifest takes JSON too, which is YAML.
func readManifest(t *testing.T, name string, into any) {
	t.Helper()
	data, err := os.ReadFile(manifestDir + name)
	if err == nil {
		err = yaml.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// shippedPod is what the Kustomize component tells the kubelet.
type shippedPod struct {
	Grace    int `yaml:"terminationGracePeriodSeconds"`
	Sidecars []struct {
		Args      []string
		Lifecycle struct {
			PreStop podHook `yaml:"preStop"`
		}
		StartupProbe podHook `yaml:"startupProbe"`
		Resources    struct{ Limits struct{ Memory string } }
	} `yaml:"initContainers"`
	AppPreStop podHook `yaml:"preStop"`
}

type podHook struct {
	Exec    struct{ Command []string }
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

func readShippedPod(t *testing.T) shippedPod {
	t.Helper()
	var deployment struct {
		Spec struct{ Template struct{ Spec shippedPod } }
	}
	readManifest(t, "sidecar/sidecar.yaml", &deployment)
	pod := deployment.Spec.Template.Spec
	readManifest(t, "sidecar/app-hook.yaml", &pod)
	return pod
}

func TestTheShippedPodHasTimeAndMemoryForTheExampleConfiguration(t *testing.T) {
	t.Parallel()
	pod := readShippedPod(t)
	cfg, err := config.Source{File: manifestDir + "example/pushka.yaml"}.Load()
	if err != nil {
		t.Fatal(err)
	}
	if grace := time.Duration(pod.Grace) * time.Second; grace < cfg.DrainTimeout+20*time.Second {
		t.Errorf("a grace period of %v leaves the app too little after a drain of %v", grace, cfg.DrainTimeout)
	}
	if got, want := pod.Sidecars[0].Resources.Limits.Memory+"B", (3*cfg.Buffer + 128<<20).String(); got != want {
		t.Errorf("the memory limit is %s, want %s", got, want)
	}
}

// monitoringQueries returns the PromQL of every alert and every panel.
func monitoringQueries(t *testing.T) []string {
	t.Helper()
	type queries []struct{ Expr string }
	var alerts struct {
		Spec struct{ Groups []struct{ Rules queries } }
	}
	var dashboard struct{ Panels []struct{ Targets queries } }
	readManifest(t, "monitoring/alerts.yaml", &alerts)
	readManifest(t, "monitoring/dashboard.json", &dashboard)
	found := alerts.Spec.Groups[0].Rules
	for _, panel := range dashboard.Panels {
		found = append(found, panel.Targets...)
	}
	var all []string
	for _, query := range found {
		all = append(all, strings.ReplaceAll(query.Expr, "$__rate_interval", "5m"))
	}
	return all
}

func TestEveryMetricAndLabelInTheAlertsAndTheDashboardExists(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	ids := s.Produce(harness.Keyed(2, 2)...)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		return []harness.Answer{harness.Ack, harness.Reject("bad")}[r.Index()]
	})
	sidecar := s.Start()
	s.Finish(ids[1])
	_, page := sidecar.Get("/metrics")

	var (
		metric   = regexp.MustCompile(`\b((?:pushka|messaging|process|go)_\w+)(?:\{([^}]*)\})?`)
		equality = regexp.MustCompile(`(\w+)="[^"]*"`)
		grouping = regexp.MustCompile(`\bby \(([^)]*)\) \((?:\w+\()?(\w+_\w+)`)
		// Prometheus adds these as it scrapes.
		targetLabel = regexp.MustCompile(`^(namespace|pod|container)\b`)
	)
	exists := func(name, label string) {
		t.Helper()
		if !targetLabel.MatchString(label) && !regexp.MustCompile(`(?m)^`+name+`[{ ].*`+regexp.QuoteMeta(label)).MatchString(page) {
			t.Errorf("/metrics has no %s{%s}", name, label)
		}
	}
	for _, query := range monitoringQueries(t) {
		for _, m := range metric.FindAllStringSubmatch(query, -1) {
			exists(m[1], "")
			for _, label := range equality.FindAllString(m[2], -1) {
				exists(m[1], label)
			}
		}
		for _, m := range grouping.FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(m[1], ", ") {
				exists(m[2], label+`="`)
			}
		}
	}
}

func TestPrometheusParsesTheAlertsAndTheDashboardsQueries(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("needs promtool on the PATH")
	}
	var alerts struct {
		Spec struct{ Groups []any }
	}
	readManifest(t, "monitoring/alerts.yaml", &alerts)
	var rules []map[string]string
	for _, query := range monitoringQueries(t) {
		rules = append(rules, map[string]string{"record": "query", "expr": query})
	}
	file := filepath.Join(t.TempDir(), "rules.json")
	data, err := json.Marshal(map[string]any{"groups": append(alerts.Spec.Groups, map[string]any{"name": "queries", "rules": rules})})
	if err == nil {
		err = os.WriteFile(file, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("promtool", "check", "rules", "--lint=none", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
