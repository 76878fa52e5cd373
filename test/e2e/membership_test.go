package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/promise"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

const (
	// With staticMember, a sidecar that is started after a SIGKILL takes the old one's place at once.
	staticMember = "kafka.properties.group.instance.id: pod-0"
	shortSession = "kafka.properties.session.timeout.ms: 4000"
	// endlessSession outlasts a test's patience, so partitions move only if their owner says that it leaves.
	endlessSession = "kafka.properties.session.timeout.ms: 240000"
)

func TestMembersJoinAndLeaveUnderLoadWithNoDuplicatesAndNoAbandonedCalls(t *testing.T) {
	with := func(mode harness.Mode, settings ...string) harness.Options {
		return harness.Options{Mode: mode, Partitions: 6, Settings: settings}
	}
	inCases(t, map[string]harness.Options{
		"cooperative grpc-single": with(harness.GRPCSingle),
		"cooperative grpc-stream": with(harness.GRPCStream),
		"range http-batch":        with(harness.HTTPBatch, "kafka.properties.partition.assignment.strategy: range"),
		"roundrobin http-single":  with(harness.HTTPSingle, "kafka.properties.partition.assignment.strategy: roundrobin"),
		"consumer grpc-batch":     with(harness.GRPCBatch, harness.ConsumerProtocol),
		"consumer http-single":    with(harness.HTTPSingle, harness.ConsumerProtocol),
	}, func(t *testing.T, options harness.Options) {
		s := harness.New(t, options)
		s.App.Handle(func(r *harness.Record) harness.Answer {
			r.Sleep(time.Duration(r.Index()%7) * 20 * time.Millisecond / time.Duration(r.CallSize))
			return harness.Ack
		})
		members := []*harness.Sidecar{s.Start(), s.Start()}
		s.AwaitShared(members...)
		_, stop := s.Feed(300, 60)
		for range harness.Scaled(2, 10) {
			members = append(members, s.Start())
			s.AwaitShared(members...)
			s.AwaitProgress(50)
			members[0].Stop()
			members = members[1:]
			s.AwaitProgress(50)
		}
		stop()
		s.Finish()
		if counts := s.App.Counts(); counts.Repeats > 0 || counts.Abandoned > 0 {
			t.Errorf("the app has %+v", counts)
		}
	})
}

func TestEveryPartitionReachesItsEndWhileMembersRollAndLeadersMove(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t, kfake.NumBrokers(3)), Partitions: 6})
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Index()%20 == 0 && r.Attempt == 1 {
			return harness.Retry("try again")
		}
		return harness.Ack
	})
	members := []*harness.Sidecar{s.Start(), s.Start()}
	_, stop := s.Feed(400, 100)
	for range 2 {
		s.AwaitProgress(100)
		s.AllMayLose()
		s.Kafka.Fake.ShufflePartitionLeaders()
		s.Kafka.Fake.RehashCoordinators()
		members[0].Stop()
		members = append(members[1:], s.Start())
	}
	stop()
	s.Finish()
}

func TestASidecarSurvivesACoordinatorThatHasMoved(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Unchecked: true})
	sidecar := s.Start()
	s.AwaitShared(sidecar)
	// librdkafka crashes on this answer to an admin client that has no group of its own.
	moved := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.NotCoordinator, Count: 3})
	s.Await("the sidecar to ask", func() bool { return moved.Hits() == 3 || sidecar.Exited() })
	sidecar.Stop()
}

func TestASidecarSurvivesACoordinatorThatIsAwayForLong(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Unchecked: true})
	// librdkafka crashes when it finds the coordinator for an admin call that it has timed out meanwhile.
	away := s.Kafka.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.FindCoordinator}, Group: s.Group + ".pushka", Err: kerr.CoordinatorNotAvailable, Count: -1,
	})
	sidecar := s.Start()
	s.Await("the sidecar to ask", func() bool { return away.Hits() > 0 })
	time.Sleep(8 * time.Second) // the length of the fault
	away.Remove()
	s.Produce(harness.Keyed(10, 10)...)
	s.Await("the records", func() bool { return s.App.Acked() == 10 || sidecar.Exited() })
	sidecar.Stop()
}

func TestAFifthMemberOnFourPartitionsIsIdleAndSaysSo(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 4, Settings: []string{endlessSession}})
	members := []*harness.Sidecar{s.Start(), s.Start(), s.Start(), s.Start()}
	s.AwaitShared(members...)
	members[0].AwaitLog("(?i)assigned", s.Topic)
	idle := s.Start()
	s.AwaitShared(append(members, idle)...)
	idle.AwaitLog("(?i)idle")
	if code, body := idle.Get("/readyz"); code != 200 || idle.Status().Idle == "" {
		t.Errorf("/readyz is %d %q, and the status has the reason %q", code, body, idle.Status().Idle)
	}
	// A member that owns nothing must say that it leaves too, or the next rebalance waits for it.
	idle.Stop()
	members[0].Stop()
	s.AwaitShared(members[1:]...)
}

func TestAMemberThatHasLostItsPartitionsIsNotIdleUntilItHasJoinedAgain(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Kafka: testkafka.StartFake(t), Unchecked: true, Settings: []string{endlessSession}})
	loser := s.Start()
	s.AwaitShared(loser)
	groups, err := s.Kafka.Admin.DescribeGroups(t.Context(), s.Group)
	if err != nil {
		t.Fatal(err)
	}
	session := groups[s.Group].Members[0].MemberID
	spare := s.Start()
	spare.AwaitLog("is idle")

	// The group goes on listing the old session, so it is stable and has more members than partitions.
	shutOut := s.Kafka.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.CoordinatorLoadInProgress, Count: -1,
		When: func(r kmsg.Request) bool { return r.(*kmsg.JoinGroupRequest).MemberID == "" },
	})
	s.Kafka.Fake.Fault(kfake.Fault{
		Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID,
		When: func(r kmsg.Request) bool { return r.(*kmsg.HeartbeatRequest).MemberID == session },
	})
	loser.AwaitLog("partitions lost")
	// The spare has its reason and asks no more. A second look shows that the first has been judged.
	looks := s.Kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeGroups}, Observe: true, Count: -1})
	s.Await("two looks at the group", func() bool { return looks.Hits() >= 2 || loser.Status().Idle != "" })
	if why := loser.Status().Idle; why != "" {
		t.Fatalf("the member is called idle: %s", why)
	}

	leave := kmsg.LeaveGroupRequest{Group: s.Group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: session}}}
	if _, err := leave.RequestWith(t.Context(), s.Kafka.Client); err != nil {
		t.Fatal(err)
	}
	s.AwaitShared(spare)
	shutOut.Remove()
	loser.AwaitLog("is idle")
}

func TestARecordInBackoffStaysUncommittedAndGoesToTheNextOwner(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2})
	records := harness.Keyed(20, 20)
	for i, r := range records {
		r.Partition = int32(i % 2)
	}
	s.Produce(records...)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Offset == 5 && r.Owner == 1 {
			return harness.Retry("not here")
		}
		return harness.Ack
	})
	first := s.Start("retry.backoff: 1h", "retry.max_backoff: 1h")
	s.Await("the commits", func() bool { return s.Commit(0).Finished(9) && s.Commit(1).Finished(9) })
	second := s.Start()
	s.AwaitShared(first, second)
	moved := second.Status().Partitions[0].Partition
	s.Await("the moved partition to finish", func() bool { return s.Commit(moved).Base == 10 })
	if base := s.Commit(1 - moved).Base; base != 5 {
		t.Errorf("the partition that stayed has committed %d, want 5", base)
	}
	first.Stop()
	s.Finish()
}

func TestASlowAppCausesNoRebalanceAndNoDuplicates(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Produce(padded(2000, 4, 1000)...)
	s.App.Handle(taking(3 * time.Second))
	sidecar := s.Start("buffer: 1MiB", "kafka.properties.session.timeout.ms: 6000", "kafka.properties.max.poll.interval.ms: 6000")
	s.AwaitAcked(1)
	before := sidecar.Status().Rebalances
	s.AwaitAcked(13)
	if after := sidecar.Status().Rebalances; after != before {
		t.Errorf("%d rebalances in three slow rounds", after-before)
	}
	s.App.Handle(nil)
	s.Finish()
}

func TestAFrozenMemberLosesItsPartitionsAndDoesNotTakeTheCommitBack(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2})
	s.Produce(harness.Keyed(200, 20)...)
	s.App.Handle(func(r *harness.Record) harness.Answer {
		if r.Owner == 1 && r.Offset >= 50 {
			return harness.Hang
		}
		return harness.Ack
	})
	frozen := s.Start(shortSession, s.OnRebalance(), "target.timeout: 2m")
	s.AwaitAcked(50)
	frozen.Freeze()
	survivor := s.Start()
	s.Finish()
	frozen.Thaw()
	s.Await("the app to hear of the loss", func() bool {
		return slices.ContainsFunc(s.App.Rebalances(), func(r harness.Rebalance) bool { return len(r.Lost) == 2 })
	})
	s.Await("the lost calls to be cancelled", func() bool { return frozen.Status().InFlight == 0 })
	s.AwaitShared(frozen, survivor)
	frozen.Stop()
	if lag := s.Kafka.Lag(s.Group, s.Topic); lag != 0 {
		t.Errorf("the group lags by %d again", lag)
	}
	s.Finish()
}

func TestAStaticMemberRestartsAndNoPartitionMoves(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Partitions: 2, Settings: []string{endlessSession}})
	restarted, other := s.Start(staticMember), s.Start("kafka.properties.group.instance.id: pod-1")
	s.AwaitShared(restarted, other)
	before := len(other.Logs("revoked|lost"))
	_, stop := s.Feed(200, 20)
	for _, end := range []func(*harness.Sidecar){(*harness.Sidecar).Stop, (*harness.Sidecar).Kill} {
		s.AwaitProgress(20)
		end(restarted)
		restarted = s.Start(staticMember)
		s.AwaitShared(restarted, other)
	}
	stop()
	s.Finish()
	if lines := other.Logs("revoked|lost")[before:]; len(lines) > 0 {
		t.Errorf("the other member was disturbed: %s", lines)
	}
}

func TestAStaticMemberOfTheConsumerProtocolWaitsOutItsKilledPredecessor(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Settings: []string{harness.ConsumerProtocol, staticMember}})
	killed := s.Start()
	s.AwaitShared(killed)
	killed.Kill()
	s.Produce(harness.Keyed(10, 10)...)
	s.Start()
	s.Finish()
}

func TestAMemberThatIsFencedExitsWith1(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{Settings: []string{staticMember}})
	fenced := s.Start()
	s.AwaitShared(fenced)
	s.Start()
	if code := fenced.Wait(); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
	fenced.AwaitLog(`group\.instance\.id`)
	s.Produce(harness.Keyed(10, 10)...)
	s.Finish()
}

func TestSixMembersStopTogetherWithinTheirDeadline(t *testing.T) {
	inCases(t, map[string]func(*kfake.Cluster){
		"healthy broker": nil,
		"dead broker":    (*kfake.Cluster).Close,
		"frozen broker": func(fake *kfake.Cluster) {
			fake.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				return nil, nil, true
			})
		},
	}, func(t *testing.T, spoil func(*kfake.Cluster)) {
		options := harness.Options{Partitions: 7, Settings: []string{endlessSession}}
		if spoil != nil {
			options.Kafka = testkafka.StartFake(t)
			options.Settings = append(options.Settings, "target.timeout: 3s")
		}
		s := harness.New(t, options)
		var members []*harness.Sidecar
		for range 7 {
			members = append(members, s.Start())
		}
		s.AwaitShared(members...)
		s.App.Handle(taking(50 * time.Millisecond))
		s.Produce(harness.Keyed(5000, 35)...)
		s.AwaitAcked(100)
		if spoil != nil {
			spoil(s.Kafka.Fake)
		}
		began := time.Now()
		for _, member := range members[1:] {
			member.Signal(syscall.SIGTERM)
		}
		for _, member := range members[1:] {
			if code := member.Wait(); code != 0 && spoil == nil {
				t.Errorf("exit code %d", code)
			}
		}
		// With no broker, the deadline is 8 s. The client's own would be 45 s or more.
		if took := time.Since(began); took > 30*time.Second {
			t.Errorf("stopping took %v", took)
		}
		if spoil == nil {
			s.App.Handle(nil)
			s.Finish()
		}
	})
}

func TestACallThatOutlastsTheDrainIsLeftUncommitted(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	s.Produce(harness.Keyed(10, 10)...)
	s.App.Handle(only(harness.Hang, 3))
	sidecar := s.Start("target.timeout: 4m", "drain_timeout: 2s")
	s.AwaitAcked(9)
	sidecar.Signal(syscall.SIGTERM)
	sidecar.Wait()
	if commit := s.Commit(0); commit.Base != 3 || !commit.Finished(9) {
		t.Errorf("committed %+v, want offset 3 and the rest marked", commit)
	}
	s.App.Handle(nil)
	s.Start()
	s.Finish()
}

func TestRebalanceEventsComeBeforeAPartitionsFirstRecordAndAfterItsLast(t *testing.T) {
	inModes(t, []harness.Mode{harness.GRPCStream, harness.HTTPSingle}, func(t *testing.T, mode harness.Mode) {
		s := harness.New(t, harness.Options{Mode: mode, Partitions: 4})
		s.App.Handle(taking(10 * time.Millisecond))
		_, stop := s.Feed(300, 40)
		first := s.Start(s.OnRebalance())
		s.AwaitProgress(50)
		second := s.Start(s.OnRebalance())
		s.AwaitShared(first, second)
		s.AwaitProgress(50)
		first.Stop()
		stop()
		s.Finish()
		second.Stop()

		deliveries, checked := s.App.Deliveries(), 0
		owners := map[int32]promise.Owner{}
		for _, event := range s.App.Rebalances() {
			for ; checked < event.Deliveries; checked++ {
				if d := deliveries[checked]; owners[d.Partition] != d.Owner {
					t.Fatalf("sidecar %d sent %v while the events give it to %d", d.Owner, d.ID, owners[d.Partition])
				}
			}
			for _, p := range event.Revoked {
				delete(owners, p.Partition)
			}
			for _, p := range event.Assigned {
				owners[p.Partition] = event.Owner
			}
		}
		if len(owners) > 0 || checked < len(deliveries) {
			t.Errorf("the events leave %v assigned, and %d deliveries after them", owners, len(deliveries)-checked)
		}
	})
}
