package transport_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/record"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestAnAbsentAppIsUnreachableUntilItReturns(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		a.stop()
		a.want(a.send(plain()), dispatcher.Unreachable, a.address)
		if err := a.transport().Check(t.Context()); err == nil || !strings.Contains(err.Error(), a.address) || strings.Contains(err.Error(), "in-the-query") {
			t.Errorf("Check says %v; want the address and not the query", err)
		}
		a.start()
		a.awaitAck()
		if err := a.transport().Check(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestACrashDuringACallIsBroken(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		a.gives(answer{crash: true}, dispatcher.Broken)
		if calls := a.callCount(); calls != 1 {
			t.Errorf("a call on a fresh connection was made %d times", calls)
		}
		a.always(answer{})
		a.awaitAck()
		a.gives(answer{crash: true}, dispatcher.Broken)
	})
}

func TestAnAppThatDiesForGoodDuringACallIsBrokenNotUnreachable(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		a.deliver(plain())
		a.always(answer{hang: true})
		verdict := a.background(t.Context(), plain())
		a.awaitCalls(2)
		a.stop()
		a.want(<-verdict, dispatcher.Broken)
	})
}

func TestACallEndsWithItsContext(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		a.always(answer{hang: true})
		ctx, cancel := context.WithCancel(t.Context())
		verdict := a.background(ctx, plain())
		a.awaitCalls(1)
		cancel()
		if got := <-verdict; got.Kind == dispatcher.Ack {
			t.Error("a cancelled call was acked")
		}
		a.want(a.timeOut(plain()), dispatcher.Timeout)
		a.always(answer{})
		a.deliver(plain())
	})
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		a.handle(func(c *call) answer {
			return answer{failure: &pushkav1.Failure{Reason: string(c.records[0].GetValue())}}
		})
		a.transport()
		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := range 20 {
					value := fmt.Sprintf("<%d %d>", caller, i)
					if got := a.send(withValue([]byte(value + strings.Repeat(" ", i*3000)))); !strings.HasSuffix(got.Reason, value) {
						t.Errorf("%s got %+v", value, got)
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestACallOnAReusedConnectionThatDiesIsSentOnceMore(t *testing.T) {
	inWays(t, "http", func(t *testing.T, a *app) {
		// On a loaded machine the connection may be too old for reuse, and then the call is Broken.
		testkafka.Eventually(t, func() error {
			a.gives(answer{}, dispatcher.Ack)
			var calls atomic.Int32
			a.handle(func(*call) answer { return answer{crash: calls.Add(1) == 1} })
			if got := a.send(plain()); got.Kind != dispatcher.Ack || calls.Load() != 2 {
				return fmt.Errorf("the verdict is %+v after %d calls", got, calls.Load())
			}
			return nil
		})
	})
}

func TestIdleHTTPConnectionsAreClosed(t *testing.T) {
	inWays(t, "http/single", func(t *testing.T, a *app) {
		a.deliver(plain())
		testkafka.Eventually(t, func() (err error) {
			a.locked(func() { err = a.conns[0].SetWriteDeadline(time.Time{}) })
			if !errors.Is(err, net.ErrClosed) {
				return errors.New("the connection is open")
			}
			return nil
		})
	})
}

func TestAGracefulStopBreaksNothingAndIsNotHeldUp(t *testing.T) {
	inWays(t, "grpc", func(t *testing.T, a *app) {
		release, stopped := make(chan struct{}), make(chan struct{})
		a.handle(func(*call) answer { <-release; return answer{} })
		verdict := a.background(t.Context(), plain())
		a.awaitCalls(1)
		go func() { a.drain(); close(stopped) }()
		testkafka.Eventually(t, func() error {
			if a.transport().Check(t.Context()) == nil {
				return errors.New("the app has not said GOAWAY")
			}
			return nil
		})
		close(release)
		a.want(<-verdict, dispatcher.Ack)
		<-stopped
		a.want(a.send(plain()), dispatcher.Unreachable)
	})
}

func TestARefusedStreamIsBusy(t *testing.T) {
	inWays(t, "grpc", func(_ *testing.T, a *app) {
		a.stop()
		a.startWith(serveRefusals)
		// The first call makes the connection, and the others find it open.
		for range 3 {
			a.want(a.send(plain()), dispatcher.Busy, "unread")
		}
	})
}

func TestAStreamThatEndsWithRecordsOpenIsBrokenAndReopens(t *testing.T) {
	inWays(t, "stream", func(_ *testing.T, a *app) {
		// Before any answer there are no headers either, as after a refusal.
		a.gives(answer{end: true}, dispatcher.Broken)
		for _, end := range []answer{{end: true}, {code: codes.PermissionDenied}} {
			a.gives(answer{}, dispatcher.Ack)
			a.gives(end, dispatcher.Broken)
		}
		a.gives(answer{}, dispatcher.Ack)
		a.gives(answer{code: codes.Unavailable}, dispatcher.Busy)
		a.gives(answer{}, dispatcher.Ack)
	})
}

func TestAFrameTooLargeDoesNotBlameItsNeighbours(t *testing.T) {
	inWays(t, "stream", func(t *testing.T, a *app) {
		a.always(answer{only: []uint64{}})
		bystander := a.background(t.Context(), plain())
		a.awaitCalls(1)
		a.want(a.send(withValue(make([]byte, maxRequest+1))), dispatcher.Oversize)
		a.want(<-bystander, dispatcher.Busy)
	})
}

func TestAWriteThatFlowControlBlocksTimesOut(t *testing.T) {
	inWays(t, "stream/tcp", func(t *testing.T, a *app) {
		a.always(answer{hang: true})
		for range 4 {
			a.background(t.Context(), withValue(make([]byte, 3<<20)))
		}
		a.awaitCalls(1)
		a.want(a.timeOut(withValue(make([]byte, 3<<20))), dispatcher.Timeout)
	})
}

func TestAStreamLetsGoOfTheRecordsThatItHasWritten(t *testing.T) {
	inWays(t, "stream/tcp", func(t *testing.T, a *app) {
		deliveries := []dispatcher.Delivery{plain()}
		a.sendAll(t.Context(), testkafka.Patience, deliveries...)
		if deliveries[0].Record != nil {
			t.Error("the request still holds its record")
		}
	})
}

func TestHealthChecksAndRebalanceEvents(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		a.sub.Target.Health, a.sub.Target.OnRebalance = "orders", "true"
		if a.scheme == "http" {
			a.sub.Target.Health, a.sub.Target.OnRebalance = "/healthz", "/rebalance"
		}
		change := dispatcher.Rebalance{
			Assigned: []record.TopicPartition{{Topic: "a", Partition: 1}}, Lost: []record.TopicPartition{{Topic: "b"}},
		}
		if err := errors.Join(a.transport().Check(t.Context()), a.transport().Notify(t.Context(), change)); err != nil {
			t.Fatal(err)
		}
		want := &pushkav1.OnRebalanceRequest{
			Subscription: "orders", Assigned: []*pushkav1.TopicPartition{{Topic: "a", Partition: 1}}, Lost: []*pushkav1.TopicPartition{{Topic: "b"}},
		}
		a.locked(func() {
			if len(a.rebalances) != 1 || !proto.Equal(a.rebalances[0], want) {
				t.Errorf("the app got %v, want %v", a.rebalances, want)
			}
		})
		a.unhealthy.Store(true)
		if check, notify := a.transport().Check(t.Context()), a.transport().Notify(t.Context(), change); check == nil || notify == nil {
			t.Errorf("with a failing app Check says %v and Notify %v", check, notify)
		}
	})
}
