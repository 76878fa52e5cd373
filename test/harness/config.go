package harness

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ConsumerProtocol is the setting for KIP-848 groups.
const ConsumerProtocol = "kafka.properties.group.protocol: consumer"

// Config writes a configuration file for the scene's subscription, and returns its path. A setting is a dotted
// name and a YAML value, such as "retry.attempts: 3", "buffer: 1MiB" or "kafka.properties.client.id: x". They
// follow the scene's own, which shorten the retries and the group's timers.
func (s *Scene) Config(settings ...string) string {
	s.t.Helper()
	subscription := map[string]any{"topics": []string{s.Topic}, "group": s.Group}
	config := map[string]any{"kafka": map[string]any{"brokers": s.Kafka.Brokers}, "subscriptions": []any{subscription}}
	settings = slices.Concat(s.options.Settings, settings)
	for _, setting := range append(s.defaults(settings), settings...) {
		name, text, _ := strings.Cut(setting, ": ")
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			s.t.Fatalf("setting %q: %v", setting, err)
		}
		switch path := strings.Split(name, "."); path[0] {
		case "kafka":
			if len(path) > 2 && path[1] == "properties" {
				path = strings.SplitN(name, ".", 3)
			}
			set(config, path, value)
		case "listen", "buffer", "drain_timeout", "publish", "subscriptions":
			set(config, path, value)
		default:
			set(subscription, path, value)
		}
	}
	text, err := yaml.Marshal(config)
	path := filepath.Join(s.t.TempDir(), "pushka.yaml")
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s *Scene) defaults(settings []string) []string {
	defaults := []string{
		"listen.metrics: 127.0.0.1:0", "listen.control: 127.0.0.1:0",
		"target.url: " + s.App.URL(), "target.mode: " + s.options.Mode.Name,
		"retry.backoff: 20ms", "retry.max_backoff: 200ms",
	}
	if !slices.Contains(settings, ConsumerProtocol) {
		defaults = append(defaults, "kafka.properties.heartbeat.interval.ms: 300", "kafka.properties.session.timeout.ms: 15000")
	}
	rules := s.options.Rules
	for setting, on := range map[string]bool{
		fmt.Sprint("concurrency.per_key: ", rules.PerKey): rules.PerKey > 0,
		"batch.key_runs: true":                            rules.KeyRuns,
		"ordering: partition":                             rules.ByPartition,
		"ordering: none":                                  rules.Unordered,
	} {
		if on {
			defaults = append(defaults, setting)
		}
	}
	return defaults
}

// noteRetry tells the history what a sidecar's settings ask of a dead letter.
func (s *Scene) noteRetry(settings []string) {
	const defaultAttempts = 8
	values := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, ": ")
		values[name] = value
	}
	s.hold = values["dead_letter.hold"]
	attempts, err := strconv.Atoi(values["retry.attempts"])
	if err != nil {
		attempts = defaultAttempts
	}
	if values["retry.max_elapsed"] != "" {
		// The time may be up at any failure after the first.
		attempts = min(cmp.Or(attempts, 2), 2)
	}
	if attempts > 0 && (s.attempts == 0 || attempts < s.attempts) {
		s.attempts = attempts
	}
	s.unguarded = s.unguarded || values["retry.outage_guard"] == "false"
	s.History.SetRetry(s.attempts, s.unguarded)
}

func set(node map[string]any, path []string, value any) {
	for _, name := range path[:len(path)-1] {
		child, ok := node[name].(map[string]any)
		if !ok {
			child = map[string]any{}
			node[name] = child
		}
		node = child
	}
	node[path[len(path)-1]] = value
}

// Health is the setting that has the sidecar ask the app whether it is healthy.
func (s *Scene) Health() string {
	if s.options.Mode.Scheme == "grpc" {
		return "target.health: pushka.v1.HandlerService"
	}
	return "target.health: " + healthPath
}

// OnRebalance is the setting that has the sidecar send the app rebalance events.
func (s *Scene) OnRebalance() string {
	if s.options.Mode.Scheme == "grpc" {
		return `target.on_rebalance: "true"`
	}
	return "target.on_rebalance: " + rebalancePath
}
