package e2e

import (
	"syscall"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// A frozen member keeps the group from finishing the newcomer's first join.
func TestAMemberThatStopsDuringItsFirstJoinLeavesTheGroup(t *testing.T) {
	// It runs by itself, because a stopping member waits only about two seconds for its join.
	s := harness.New(t, harness.Options{Partitions: 2, Settings: []string{"kafka.properties.session.timeout.ms: 240000"}})
	members := func() int {
		described, _ := s.Kafka.Admin.DescribeGroups(t.Context(), s.Group)
		return len(described[s.Group].Members)
	}
	first := s.Start()
	s.AwaitShared(first)
	first.Freeze()
	second := s.Start()
	s.Await("the second member's join", func() bool { return members() == 2 })
	second.Signal(syscall.SIGTERM)
	second.AwaitLog(`"msg":"draining"`)
	time.Sleep(700 * time.Millisecond) // in which a member that does not wait is gone
	first.Thaw()
	second.Wait()
	s.Await("the second member to be gone", func() bool { return members() == 1 })
	s.Produce(harness.Keyed(10, 10)...)
	s.Finish()
}
