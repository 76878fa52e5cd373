package e2e

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

// upload writes the first bytes of a request for a body of size bytes, and returns the answer's status, or 0 for none.
// Like most clients, it looks for the answer only when it has written.
func upload(t *testing.T, control, path string, first []byte, size int, started func()) int {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", control)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer conn.Close()
	_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", path, control, size)
	started()
	if _, err := conn.Write(first); err != nil {
		return 0
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestManyLargeAndStalledPublishesStayWithinTheMemoryBudget(t *testing.T) {
	t.Parallel()
	const clients, size, limit = 100, 3_500_000, 256 << 20
	s := harness.New(t, harness.Options{})
	topic := s.Kafka.Topic(4, "max.message.bytes=8000000")
	sidecar := s.Start("publish.topics: [" + topic + "]")
	_, control := sidecar.Addresses()
	path := "/v1/publish/" + topic
	// Text that does not compress costs the sidecar a little more, and the test's broker 700 MB.
	noise := make([]byte, harness.Scaled(30, size/4*3))
	_, _ = rand.Read(noise) // never fails
	text := base64.StdEncoding.EncodeToString(noise)
	value := strings.Repeat(text, size/len(text))
	batch := []byte(`{"records":[{"value":"` + value + `"}]}`)

	var confirmed atomic.Int64
	atOnce := func(what string, publish func() (written, refused bool)) {
		before, start := confirmed.Load(), time.Now()
		var all sync.WaitGroup
		for range clients {
			all.Go(func() {
				if written, refused := publish(); written {
					confirmed.Add(1)
				} else if !refused {
					t.Errorf("%s: a request was neither written nor told to try again", what)
				}
			})
		}
		all.Wait()
		t.Logf("%s: %d written in %v, peak %d MiB", what, confirmed.Load()-before, time.Since(start), sidecar.Usage().PeakRSS>>20)
		if confirmed.Load() == before {
			t.Errorf("%s: none was written", what)
		}
	}
	overHTTP := func(path string, body []byte) func() (bool, bool) {
		return func() (bool, bool) {
			status := upload(t, control, path, body, len(body), func() {})
			return status == http.StatusOK, status == http.StatusTooManyRequests
		}
	}
	atOnce("single", overHTTP(path, []byte(value)))
	atOnce("batch", overHTTP(path+"/batch", batch))
	atOnce("gRPC", func() (bool, bool) {
		_, err := grpcPublisher(t, control, topic)(t.Context(), value[:size/2])
		return err == nil, strings.Contains(fmt.Sprint(err), "code = Unavailable")
	})

	var started, stalled sync.WaitGroup
	most, start := batch[:size-1000], time.Now()
	started.Add(clients)
	for range clients {
		stalled.Go(func() {
			if status := upload(t, control, path, most, size, started.Done); status != http.StatusRequestTimeout && status != http.StatusTooManyRequests {
				t.Errorf("a stalled upload got the status %d", status)
			}
		})
	}
	started.Wait()
	if _, err := httpPublisher(control, topic)(t.Context(), "small"); err != nil {
		t.Errorf("a small request beside the stalled ones: %v", err)
	}
	stalled.Wait()
	if written, _ := overHTTP(path, []byte(value))(); !written {
		t.Error("the stalled uploads have kept their part of the budget")
	}

	peak := sidecar.Usage().PeakRSS
	if t.Logf("stalled: ended in %v, peak %d MiB", time.Since(start), peak>>20); peak > limit && !harness.Race() {
		t.Errorf("the sidecar took %d MiB", peak>>20)
	}
	var stored int64
	ends, err := s.Kafka.Admin.ListEndOffsets(t.Context(), topic)
	for _, end := range ends[topic] {
		stored += end.Offset
	}
	if want := confirmed.Load() + 2; err != nil || stored != want {
		t.Errorf("the topic has %d records, want the %d that were confirmed; %v", stored, want, err)
	}
}
