package control

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// browse returns the page as Chromium has it a few refreshes after loading, and Chromium's log.
func browse(t *testing.T, chromium, url string) (dom, log string) {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--virtual-time-budget=2500", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*testkafka.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, chromium, append(args, url)...)
	cmd.Stderr, cmd.WaitDelay = &stderr, testkafka.Patience
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, stderr.String())
	}
	return string(out), stderr.String()
}

// moving is a sidecar that has finished more each time it is asked.
type moving struct{ *fake }

func (m moving) Status() []status.Subscription {
	m.change(func(s *status.Subscription) {
		s.Verdicts[dispatcher.Ack] += 100
		s.Latency.Counts[4] += 100
	})
	return m.fake.Status()
}

func TestThePageDrawsChartsAndShowsRecordDataAsText(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium on the PATH")
	}
	const markup = `<b id=planted>x</b>`
	s := moving{newFake()}
	s.sub.Health = dispatcher.Healthy
	s.sub.Partitions = []status.Partition{{Topic: "orders", Partition: 3, Lag: 12345}}
	s.sub.HotKeys = []dispatcher.HotKey{{Topic: "orders", Key: []byte(markup), Share: 0.5}}
	s.sub.Troubled = []dispatcher.Trouble{{Topic: "orders", Partition: 3, Offset: 17, Key: []byte(markup), Reason: markup, State: "backoff", For: time.Minute}}
	s.sub.Held = holds.Summary{Keys: 1, Oldest: []holds.Key{{Topic: "orders", Offset: 9, Key: []byte(markup), Reason: markup, Since: time.Now()}}}
	address, _ := serve(t, s, "127.0.0.1:0")
	// The fourth snapshot is under way, so the first three have made two points.
	testkafka.Eventually(t, func() error {
		if s.fake.Status()[0].Verdicts[dispatcher.Ack] < 400 {
			return context.DeadlineExceeded
		}
		return nil
	})

	dom, log := browse(t, chromium, "http://"+address)
	for _, want := range []string{">live<", "12,345", "pushka skip --subscription orders orders/3/17", "Held keys: 1", "pushka dlq redrive"} {
		if !strings.Contains(dom, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(dom, "<b ") || strings.Count(dom, "&lt;b id=planted&gt;") != 9 {
		t.Error("keys and reasons are not each shown once, as text")
	}
	if curves := regexp.MustCompile(`class="curve \w+" d="M[\d.,]+L`).FindAllString(dom, -1); len(curves) != 5 {
		t.Errorf("%d of the 5 curves are drawn", len(curves))
	}
	if strings.Contains(dom, "NaN") || strings.Contains(dom, "undefined") || strings.Contains(log, ":CONSOLE") {
		t.Errorf("the script reads a field that is not there, or the browser complained:\n%s", log)
	}
	if t.Failed() {
		t.Log(dom)
	}
}
