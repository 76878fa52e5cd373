package httptarget

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// dropAllButSYN makes a listener act, every time, as one does whose queue fills during a handshake.
func dropAllButSYN(_, _ string, raw syscall.RawConn) (err error) {
	const flagsAt, syn = 13, 2
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 1 << 16},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	_ = raw.Control(func(fd uintptr) {
		err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 4, Filter: &filter[0]})
	})
	return err
}

// sendToSilence sends a value to a listener that accepts nothing, and returns the verdict and the port.
func sendToSilence(ctx context.Context, t *testing.T, listen net.ListenConfig, size int) (dispatcher.Verdict, int) {
	t.Helper()
	listen.SetMultipathTCP(false) // Such a socket takes no filter.
	listener, err := listen.Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	transport, err := New(&config.Subscription{Target: config.Target{URL: "http://" + listener.Addr().String() + "/"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = transport.Close() })
	delivery := dispatcher.Delivery{Record: &record.Record{Value: make([]byte, size)}}
	reply := transport.Send(ctx, &dispatcher.Request{Deliveries: []dispatcher.Delivery{delivery}}, nil)
	return reply.Rest, listener.Addr().(*net.TCPAddr).Port
}

func TestACallThatAFullListenQueueDropsIsBusyAndNeverArrivesLater(t *testing.T) {
	t.Parallel()
	for _, size := range []int{10, 2 * smallBody} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		verdict, port := sendToSilence(ctx, t, net.ListenConfig{Control: dropAllButSYN}, size)
		if verdict.Kind != dispatcher.Busy || ctx.Err() != nil {
			t.Errorf("%d bytes: the verdict is %+v, and the timeout says %v", size, verdict, ctx.Err())
		}
		cancel()
		sockets, err := os.ReadFile("/proc/net/tcp")
		if err != nil {
			t.Fatal(err)
		}
		if finWait1 := regexp.MustCompile(fmt.Sprintf(`:%04X 04 `, port)); finWait1.Match(sockets) {
			t.Errorf("%d bytes: the kernel is still sending the request", size)
		}
	}
}

func TestACallThatWaitsInTheListenQueueTimesOut(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*admissionWait)
	defer cancel()
	if verdict, _ := sendToSilence(ctx, t, net.ListenConfig{}, 10); verdict.Kind != dispatcher.Timeout {
		t.Errorf("the verdict is %+v", verdict)
	}
}
