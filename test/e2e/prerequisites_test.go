package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/registrytest"
)

func TestAMissingForwardTopicIsNamedUntilItAppears(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	aside := s.Kafka.Name("aside")
	s.Produce(harness.Keyed(5, 5)...)
	sidecar := s.Start("rules: [{when: 'size > 1000000', then: forward, topic: " + aside + "}]")
	sidecar.AwaitLog("cannot forward to topic " + aside)
	s.Finish()
	if fault := sidecar.Status().KafkaError; !strings.Contains(fault, aside) {
		t.Errorf("the status has the fault %q", fault)
	}
	s.Kafka.CreateTopic(aside, 1)
	s.Await("the fault to clear", func() bool { return sidecar.Status().KafkaError == "" })
}

func TestCheckSignsInToTheSchemaRegistry(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	registry := registrytest.Start(t)
	registry.Fail(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registrytest.Answer(http.StatusNotFound, `{"error_code":40403}`)(w, r)
	})
	for password, want := range map[string]harness.Result{"right": {Stdout: registry.URL + " answers"}, "wrong": {Code: 1, Stdout: "status 401"}} {
		got := harness.Run(t, "check", "--config", s.Config("decode.value: schema_registry", "decode.registry.url: "+registry.URL,
			"decode.registry.username: app", "decode.registry.password: "+password))
		if got.Code != want.Code || !strings.Contains(got.Stdout, want.Stdout) {
			t.Errorf("with the %s password got %+v, want %+v", password, got, want)
		}
	}
}

func TestAnUnreadableCAIsBadConfigurationToEveryCommand(t *testing.T) {
	t.Parallel()
	config := harness.New(t, harness.Options{}).Config("kafka.tls.ca_file: " + t.TempDir() + "/absent.pem")
	for _, command := range []string{"check", "lag", "seek --to latest", "pause", "dlq list", "dlq redrive", "produce"} {
		got := harness.Run(t, append(strings.Fields(command), "--config", config)...)
		if got.Code != 2 || !strings.Contains(got.Stderr, "absent.pem") {
			t.Errorf("%s: got %+v, want code 2 and the file's name", command, got)
		}
	}
}
