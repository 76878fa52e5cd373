package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func requireLines(t *testing.T, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^ *` + strings.ReplaceAll(pattern, " ", " +") + `\b`).MatchString(output) {
			t.Errorf("no line matches %q in:\n%s", pattern, output)
		}
	}
}

func TestTheDemoEndsByItselfWithAnAccountThatAddsUp(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"single", "batch", "stream"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			got := harness.Run(t, "demo", "--mode", mode)
			if got.Code != 0 {
				t.Fatalf("%+v", got)
			}
			requireLines(t, got.Stdout, `Status page http://127`, `1s [\d,]+ [\d,]+`,
				"produced 10,000", "delivered 9,975", `retried [1-9]\d+`, "dead-lettered 25", "order kept yes", "lag 0",
				`"customer-007" is held`, `"customer-007" is released`, `held [1-9]\d*`)
		})
	}
}

func TestTheDemoFeedsTheUsersAppUntilInterrupted(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var order struct {
			Customer string
			Cents    int `json:"amount_cents"`
		}
		switch {
		case r.Header.Get("Pushka-Tombstone") == "true":
			seen.Store("tombstone", true)
		case json.NewDecoder(r.Body).Decode(&order) != nil || order.Customer != r.Header.Get("Pushka-Key"):
			t.Errorf("the key %q came with %+v", r.Header.Get("Pushka-Key"), order)
		case order.Cents < 0:
			seen.Store("negative amount", true)
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	defer app.Close()

	demo := harness.Spawn(t, nil, "demo", "--target", app.URL)
	broker := strings.Fields(demo.AwaitLog(`^ *Broker `))[1]
	testkafka.Eventually(t, func() error {
		for _, kind := range []string{"tombstone", "negative amount"} {
			if _, ok := seen.Load(kind); !ok {
				return fmt.Errorf("the app has seen no %s", kind)
			}
		}
		return nil
	})
	if !testkafka.Connect(t, []string{broker}).HasTopic("orders") {
		t.Errorf("the broker at %s has no orders", broker)
	}
	page, err := http.Get(strings.Fields(demo.AwaitLog(`^ *Status page `))[2])
	if err != nil {
		t.Fatal(err)
	}
	if _ = page.Body.Close(); page.StatusCode != http.StatusOK {
		t.Errorf("the status page answers %s", page.Status)
	}
	demo.Signal(syscall.SIGINT)
	if code := demo.Wait(); code != 0 {
		t.Errorf("exited with %d", code)
	}
	requireLines(t, demo.Output(), `delivered [1-9][\d,]*`, `dead-lettered [1-9]\d*`)
}

func TestTheDemoSaysThatTheUsersAppIsAbsent(t *testing.T) {
	t.Parallel()
	demo := harness.Spawn(t, nil, "demo", "--target", "grpc://"+harness.ReservePort(t))
	demo.AwaitLog(`^ +\d+s .*\bapp\b`)
	demo.Signal(syscall.SIGINT)
	if code := demo.Wait(); code != 0 {
		t.Errorf("exited with %d", code)
	}
	requireLines(t, demo.Output(), "delivered 0", "dead-lettered 0", `lag [1-9][\d,]*`)
}
