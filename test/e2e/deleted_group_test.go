package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestAMemberWhoseGroupIsGoneJoinsAgain(t *testing.T) {
	t.Parallel()
	k := testkafka.StartFake(t)
	s := harness.New(t, harness.Options{Kafka: k, Settings: []string{harness.ConsumerProtocol}})
	sidecar := s.Start()
	s.AwaitShared(sidecar)
	// To librdkafka this answer is fatal.
	k.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ConsumerGroupHeartbeat}, TopLevel: true, Err: kerr.GroupIDNotFound})
	sidecar.AwaitLog("join it again")
	s.Produce(harness.Keyed(10, 10)...)
	s.Finish()
}
