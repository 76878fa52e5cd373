// Package examples_test runs each example app against the real binary. `make -C examples check` installs
// what they need and runs it.
package examples_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/transport"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func TestMain(m *testing.M) { harness.Main(m) }

type example struct{ name, url, mode string }

var express = example{"node-express", "http://%s/orders", "batch"}

var examples = []example{
	{"python-grpc", "grpc://%s", "batch"},
	{"python-flask", "http://%s/orders", "single"},
	{"node-grpc", "grpc://%s", "stream"},
	express,
	{"java", "grpc://%s", "single"},
	{"go", "http://%s/orders", "single"},
}

// start runs an app until the test ends. It returns the address, once that accepts, and what the app has printed.
func start(t *testing.T, command ...string) (address string, output func() string) {
	t.Helper()
	if os.Getenv("PUSHKA_TEST_EXAMPLES") == "" {
		t.Skip("needs Python, Node and Java; run make -C examples check")
	}
	address = harness.ReservePort(t)
	_, port, _ := net.SplitHostPort(address)
	log, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	output = func() string { data, _ := os.ReadFile(log.Name()); return string(data) }
	app := exec.CommandContext(t.Context(), command[0], command[1:]...)
	app.Env, app.Stdout, app.Stderr = append(os.Environ(), "PORT="+port), log, log
	app.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	app.Cancel = func() error { return syscall.Kill(-app.Process.Pid, syscall.SIGKILL) }
	if err := app.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _ = app.Wait(), log.Close()
		if t.Failed() {
			t.Logf("%s printed:\n%s", command, output())
		}
	})
	testkafka.Eventually(t, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address, output
}

func (e example) start(t *testing.T) (url string) {
	t.Helper()
	address, _ := start(t, "make", e.name)
	return fmt.Sprintf(e.url, address)
}

func order(n, cents int) *kgo.Record {
	customer := fmt.Sprintf("customer-%d", n)
	value := fmt.Appendf(nil, `{"order_id":"order-%d","customer":%q,"amount_cents":%d}`, n, customer, cents)
	return &kgo.Record{Key: []byte(customer), Value: value}
}

func orders(n int) (records []*kgo.Record) {
	for i := range n {
		records = append(records, order(i, 100))
	}
	return records
}

// deliver has a sidecar finish records, and returns how often each verdict was given and the dead letters.
func deliver(t *testing.T, records []*kgo.Record, settings ...string) (verdicts map[string]uint64, letters []*kgo.Record) {
	t.Helper()
	scene := harness.New(t, harness.Options{Unchecked: true})
	scene.Produce(records...)
	sidecar := scene.Start(settings...)
	scene.Kafka.AwaitNoLag(scene.Group, scene.Topic)
	return sidecar.Status().Verdicts, scene.Kafka.Consume(scene.DLQTopic)
}

func TestExamples(t *testing.T) {
	t.Parallel()
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			url := e.start(t)
			t.Run("gives every verdict", func(t *testing.T) { givesEveryVerdict(t, url, e.mode) })
			t.Run("takes the demo's orders", func(t *testing.T) { takesTheDemo(t, url, e.mode) })
			if strings.HasPrefix(url, "grpc") {
				t.Run("has its message limit recognised", func(t *testing.T) { refusesFiveMegabytes(t, url, e.mode) })
			}
		})
	}
}

func givesEveryVerdict(t *testing.T, url, mode string) {
	tombstone, repeat := &kgo.Record{Key: []byte("customer-1")}, order(2, 100)
	good := append(orders(200), tombstone, repeat)
	bad := []*kgo.Record{order(900, -5), {Key: []byte("empty"), Value: []byte{}}, {Key: []byte("binary"), Value: []byte{0xff, 0}}}
	verdicts, letters := deliver(t, append(good, bad...), "target.url: "+url, "target.mode: "+mode)
	if verdicts["ack"] != uint64(len(good)) || verdicts["permanent"] != uint64(len(bad)) || verdicts["retry"] == 0 || verdicts["busy"] == 0 {
		t.Errorf("verdicts are %v; want %d acks, %d permanent, and some retry and busy", verdicts, len(good), len(bad))
	}
	if len(letters) != len(bad) {
		t.Fatalf("%d dead letters, want %d", len(letters), len(bad))
	}
	for _, letter := range letters {
		reason := testkafka.Header(letter, "pushka-dlq-reason")
		if bytes.Equal(letter.Key, bad[0].Key) && !strings.Contains(reason, "must be positive") {
			t.Errorf("the negative order's reason is %q", reason)
		}
	}
}

func takesTheDemo(t *testing.T, url, mode string) {
	demo := harness.Spawn(t, nil, "demo", "--target", url, "--mode", mode)
	demo.AwaitLog(`^ +\d+s +[\d,]+ +[1-9][\d,]{2,} +[\d,]+ +[1-9]`) // A hundred delivered, and a dead letter.
	demo.Signal(syscall.SIGINT)
	if code := demo.Wait(); code != 0 {
		t.Errorf("the demo exited with %d", code)
	}
}

// Each gRPC library has words of its own for a message over its limit, and the transport has to know them.
func refusesFiveMegabytes(t *testing.T, url, mode string) {
	toApp, err := transport.New(&config.Subscription{Target: config.Target{URL: url, Mode: mode}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = toApp.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), testkafka.Patience)
	defer cancel()
	huge := dispatcher.Delivery{Record: &record.Record{Value: make([]byte, 5<<20)}, ID: 1}
	if got := toApp.Send(ctx, &dispatcher.Request{Deliveries: []dispatcher.Delivery{huge}}, nil).Rest; got.Kind != dispatcher.Oversize {
		t.Errorf("the verdict is %+v, want oversize", got)
	}
}

func TestBatchesShrinkToExpressDefaultBodyLimit(t *testing.T) {
	t.Parallel()
	url, records := express.start(t), orders(400)
	for _, r := range records { // Four of these pass the limit, however slowly batches grow.
		r.Value = append(r.Value, bytes.Repeat([]byte(" "), 20_000)...)
	}
	verdicts, letters := deliver(t, records, "target.url: "+url, "target.mode: batch")
	if verdicts["ack"] != uint64(len(records)) || verdicts["oversize"] == 0 || len(letters) != 0 {
		t.Errorf("verdicts are %v with %d dead letters; want the limit met, and every record acked", verdicts, len(letters))
	}
}

func TestTheCloudEventsSDKReadsADelivery(t *testing.T) {
	t.Parallel()
	address, output := start(t, "python/.venv/bin/python", "testdata/cloudevents_app.py")
	record := &kgo.Record{Value: []byte(`{"n":1}`), Timestamp: time.UnixMilli(1_700_000_000_250)}
	deliver(t, []*kgo.Record{record}, "target.url: http://"+address, "target.format: cloudevents")
	want := fmt.Sprintf(`event 1.0 pushka.record /topics/%s 0-0 2023-11-14 22:13:20.250000+00:00 {"n": 1}`, record.Topic)
	if !strings.Contains(output(), want) {
		t.Errorf("the app did not print %s", want)
	}
}
