package e2e

import (
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/e2e/harness"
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
