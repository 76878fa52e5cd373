package group

import (
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestNobodyIsCalledIdleDuringARebalance(t *testing.T) {
	members := []kafka.MemberDescription{{GroupInstanceID: "orders-0"}}
	for state, want := range map[kafka.ConsumerGroupState]int{kafka.ConsumerGroupStateStable: 1, kafka.ConsumerGroupStatePreparingRebalance: 0} {
		if got := idle(state, members); len(got) != want {
			t.Errorf("a group that is %s has the idle members %q, want %d", state, got, want)
		}
	}
}
