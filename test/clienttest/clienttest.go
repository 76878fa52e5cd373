// Package clienttest gives tests a kafkaclient.Cluster, and what it logs.
package clienttest

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// Open returns a cluster that is closed when the test ends. Its log is printed if the test fails.
func Open(t testing.TB, cfg config.Kafka) (*kafkaclient.Cluster, *Log) {
	t.Helper()
	log := &Log{t: t}
	cluster, err := kafkaclient.New(cfg, slog.New(slog.NewTextHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cluster.Close()
		if t.Failed() {
			t.Log(log)
		}
	})
	return cluster, log
}

// Log keeps what is written to it.
type Log struct {
	t    testing.TB
	mu   sync.Mutex
	text strings.Builder
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Count says how often a phrase has been logged.
func (l *Log) Count(phrase string) int { return strings.Count(l.String(), phrase) }

// Await waits until a phrase has been logged.
func (l *Log) Await(phrase string) {
	l.t.Helper()
	testkafka.Eventually(l.t, func() error {
		if l.Count(phrase) == 0 {
			return fmt.Errorf("the log lacks %q", phrase)
		}
		return nil
	})
}

// Says requires an error that has each of the phrases.
func Says(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one that says %q", err, phrase)
		}
	}
}
