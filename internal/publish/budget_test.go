package publish_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestStalledGRPCCallsGiveTheirMemoryBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
	defer client.CloseIdleConnections()

	// Each announces a message of the largest size, and sends a little of it. There are more than the budget takes.
	var stalled sync.WaitGroup
	ended := make(chan struct{}, 20)
	for range 20 {
		body, writer := io.Pipe()
		defer writer.Close()
		go writer.Write(append(binary.BigEndian.AppendUint32([]byte{0}, maxRequest), make([]byte, 20_000)...)) //nolint:errcheck // The call may be refused.
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, strings.TrimSuffix(r.url, "/v1/publish/")+pushkav1.PublisherService_Publish_FullMethodName, body)
		r.must(err)
		request.Header.Set("Content-Type", "application/grpc")
		stalled.Go(func() {
			if response, err := client.Do(request); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
			ended <- struct{}{}
		})
	}
	// The first to end was refused, so the others have the whole budget. A call made sooner could take a part of it.
	<-ended
	large := value(strings.Repeat("x", 100_000))
	testkafka.Eventually(t, func() error {
		_, err := r.grpc.Publish(t.Context(), &pushkav1.PublishRequest{Topic: "unlisted", Records: []*pushkav1.PublishRecord{large}})
		if s := status.Convert(err); s.Code() != codes.Unavailable || !strings.Contains(s.Message(), "being published already") {
			return fmt.Errorf("a large call beside the stalled ones got: %w", err)
		}
		return nil
	})
	r.call(codes.OK, "", r.topic, value("small"))
	stalled.Wait()
	testkafka.Eventually(t, func() error {
		_, err := r.grpc.Publish(t.Context(), &pushkav1.PublishRequest{Topic: r.topic, Records: []*pushkav1.PublishRecord{large}})
		return err
	})
}
