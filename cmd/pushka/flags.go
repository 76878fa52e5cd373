package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/stages/rules"
	"github.com/pushka-sidecar/pushka/sidecar/status"
)

// source holds the flags that give a command its configuration. A flag overrides the file.
type source struct {
	Config       string   `short:"c" env:"PUSHKA_CONFIG" placeholder:"FILE" predictor:"file" help:"The configuration file. The flags below override it, or stand in for it."`
	Subscription string   `env:"PUSHKA_SUBSCRIPTION" placeholder:"NAME" help:"Which of the file's subscriptions to use."`
	Brokers      []string `env:"PUSHKA_BROKERS" sep:"none" placeholder:"HOST:PORT" help:"Kafka's brokers, with commas between."`
	Properties   string   `env:"PUSHKA_PROPERTIES" placeholder:"FILE" predictor:"file" help:"A client.properties file, Java's or librdkafka's, with the brokers and credentials."`
	Topic        []string `env:"PUSHKA_TOPIC" sep:"none" placeholder:"NAME" help:"Topics, with commas between; a leading ^ makes a pattern."`
	Group        string   `env:"PUSHKA_GROUP" placeholder:"NAME" help:"The consumer group."`
	Target       string   `env:"PUSHKA_TARGET" placeholder:"URL" help:"The app, as grpc://HOST:PORT or http://HOST:PORT/PATH."`
	Mode         string   `env:"PUSHKA_MODE" placeholder:"MODE" predictor:"mode" help:"How the app gets records: single (the default), batch or stream."`
}

// listeners holds the flags for a sidecar's own addresses.
type listeners struct {
	Metrics string `env:"PUSHKA_METRICS" placeholder:"HOST:PORT" help:"Where to serve metrics and probes; port 0 picks a free one."`
	Control string `env:"PUSHKA_CONTROL" placeholder:"ADDRESS" help:"Where to serve the status page and actions: a loopback HOST:PORT, or unix:///PATH."`
}

func (l listeners) overrides() []config.Override {
	return []config.Override{
		{Origin: "--metrics", Key: "listen.metrics", Value: l.Metrics},
		{Origin: "--control", Key: "listen.control", Value: l.Control},
	}
}

// need says what a command cannot do without, besides the brokers.
type need int

const (
	needTopics need = 1 << iota
	needGroup
	needTarget

	needBrokersOnly need = 0
	needAll              = needTopics | needGroup | needTarget
)

// load returns the configuration, with only the chosen subscription if --subscription chose one. Without a file
// it has one subscription, in which what is not needed may be empty.
func (s *source) load(n need, more ...config.Override) (*config.Config, error) {
	if s.Config == "" && s.Properties == "" && len(s.Brokers) == 0 {
		return nil, usagef("no configuration: give --config FILE, or --brokers or --properties and the other flags that --help lists")
	}
	from := config.Source{File: s.Config, Subscription: s.Subscription, Overrides: append([]config.Override{
		{Origin: "--brokers", Key: "kafka.brokers", Value: strings.Join(s.Brokers, "\n")},
		{Origin: "--properties", Key: "kafka.properties_file", Value: s.Properties},
		{Origin: "--topic", Key: "topics", Value: strings.Join(s.Topic, "\n")},
		{Origin: "--group", Key: "group", Value: s.Group},
		{Origin: "--target", Key: "target.url", Value: s.Target},
		{Origin: "--mode", Key: "target.mode", Value: s.Mode},
	}, more...)}
	from.CheckProperties, from.CheckExpression = checkProperties, checkExpression
	for part, key := range map[need]string{needTopics: "topics", needGroup: "group", needTarget: "target.url"} {
		if n&part == 0 {
			from.Optional = append(from.Optional, key)
		}
	}
	cfg, err := from.Load()
	if err != nil {
		return nil, usageError{err}
	}
	return cfg, nil
}

// repeatable returns the flags with which another command, in any directory, gets the same configuration.
// The status report names the subscription and the group itself.
func (s *source) repeatable(cfg *config.Config) (flags status.Flags) {
	switch first := &cfg.Subscriptions[0]; {
	case s.Config == "":
	case readableAgain(s.Config):
		flags.Kafka = []string{"--config", absolute(s.Config)}
	case len(cfg.Subscriptions) == 1 && reflect.DeepEqual(cfg.Kafka, config.Kafka{Brokers: cfg.Kafka.Brokers}):
		return (&source{Brokers: cfg.Kafka.Brokers, Topic: first.Topics, Target: first.Target.URL}).repeatable(cfg)
	default:
		// The credentials may be in the file, so the operator has to supply it.
		flags.Kafka = []string{"--config", "FILE"}
	}
	// The configuration's own path to the file is repeated if it leads there only from this directory.
	switch file := cfg.Kafka.PropertiesFile; {
	case file == "", s.Properties == "" && filepath.IsAbs(file):
	case readableAgain(file):
		flags.Kafka = append(flags.Kafka, "--properties", absolute(file))
	default:
		flags.Kafka = append(flags.Kafka, "--properties", "FILE")
	}
	for _, brokers := range s.Brokers {
		flags.Kafka = append(flags.Kafka, "--brokers", brokers)
	}
	for _, topics := range s.Topic {
		flags.Kafka = append(flags.Kafka, "--topic", topics)
	}
	if s.Target != "" {
		flags.App = []string{"--target", config.PublicURL(s.Target)}
	}
	return flags
}

func absolute(path string) string {
	whole, _ := filepath.Abs(path) // fails only without a working directory
	return cmp.Or(whole, path)
}

// readableAgain reports whether another process would find the same text at path. It would not in a pipe,
// nor under a name for one of this process's descriptors.
func readableAgain(path string) bool {
	info, err := os.Stat(path)
	descriptor := path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/")
	return err == nil && info.Mode().IsRegular() && !descriptor
}

func checkProperties(k config.Kafka) (name string, err error) {
	err = kafkaclient.Validate(k)
	if blamed, ok := errors.AsType[*kafkaclient.PropertyError](err); ok {
		return blamed.Name, blamed.Err
	}
	// The wrapping only names the key, as config is about to.
	return "", cmp.Or(errors.Unwrap(err), err)
}

func checkExpression(e config.Expression) error {
	kind := rules.Condition
	if e.OrderingKey {
		kind = rules.OrderingKey
	}
	_, err := rules.Compile(e.Text, kind, rules.ShapeOf(e.Decode))
	return err
}

// loadOne is load for a command that acts on one subscription.
func (s *source) loadOne(n need) (*config.Config, *config.Subscription, error) {
	cfg, err := s.load(n)
	if err != nil {
		return nil, nil, err
	}
	if len(cfg.Subscriptions) != 1 {
		return nil, nil, usagef("%s has %d subscriptions; pick one with --subscription: %s",
			s.Config, len(cfg.Subscriptions), strings.Join(cfg.Names(), ", "))
	}
	return cfg, &cfg.Subscriptions[0], nil
}

// connect prepares the clients for a cluster. It asks nothing of the network, so a failure is the
// configuration's, such as a certificate that cannot be read.
func connect(cfg config.Kafka, log *slog.Logger) (*kafkaclient.Cluster, error) {
	cluster, err := kafkaclient.New(cfg, log)
	if err != nil {
		return nil, usageError{err}
	}
	return cluster, nil
}
