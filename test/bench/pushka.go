package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/pushka-sidecar/pushka/test/bench/app"
)

type settings = map[string]any

// overlay merges YAML mappings into base, in order.
func overlay(base settings, layers ...string) (settings, error) {
	for _, text := range layers {
		var layer settings
		if err := yaml.Unmarshal([]byte(text), &layer); err != nil {
			return nil, fmt.Errorf("%q is not a YAML mapping, such as 'buffer: 32MiB': %w", text, err)
		}
		merge(base, layer)
	}
	return base, nil
}

func merge(base, layer settings) {
	for key, value := range layer {
		into, wasMap := base[key].(settings)
		if from, isMap := value.(settings); isMap && wasMap {
			merge(into, from)
		} else {
			base[key] = value
		}
	}
}

// writeConfig writes the trial's configuration for Pushka: the defaults, and what the scenario and the flags add.
func (t *trial) writeConfig() (path string, err error) {
	scheme, mode, _ := strings.Cut(t.gateway.protocol, "-")
	url := scheme + "://" + t.app.Address
	if scheme == "http" {
		url += app.Path
	}
	subscription := settings{"topics": []string{t.records.topic}, "group": t.group,
		"target": settings{"url": url, "mode": mode}, "dead_letter": settings{"topic": t.deadLetters}}
	if t.gateway.avro {
		subscription["decode"] = settings{"value": "schema_registry", "registry": settings{"url": t.mocks.URL}}
	}
	if _, err := overlay(subscription, t.scenario.subscription, t.gateway.subscription, t.Subscription); err != nil {
		return "", err
	}
	config, err := overlay(settings{
		"kafka":         settings{"brokers": []string{t.broker.address}},
		"listen":        settings{"metrics": "127.0.0.1:0", "control": "127.0.0.1:0"},
		"subscriptions": []settings{subscription},
	}, t.config, t.Config)
	if err != nil {
		return "", err
	}
	text, err := yaml.Marshal(config)
	if err != nil {
		return "", err
	}
	path = filepath.Join(t.runDir, "pushka.yaml")
	return path, os.WriteFile(path, text, 0o600)
}

var listening = regexp.MustCompile(`"metrics":"([^"]+)","control":"([^"]+)"`)

// findListeners waits for the sidecar to log its addresses.
func (t *trial) findListeners(ctx context.Context) error {
	return t.await(ctx, "its listeners", startPatience, func() (bool, int64) {
		found := listening.FindStringSubmatch(t.process.output())
		if found != nil {
			t.metrics, t.control = "http://"+found[1], "http://"+found[2]
		}
		return found != nil, 0
	})
}

// scrape reads the metrics until ctx ends.
func (t *trial) scrape(ctx context.Context, interval time.Duration) error {
	for {
		err := fetch(ctx, t.metrics+"/metrics", nil, io.Discard)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		_ = sleep(ctx, interval) // the next turn sees that ctx has ended
	}
}

// startProfile profiles the sidecar for about as long as it is measured, if --profile asks for that.
func (t *trial) startProfile(ctx context.Context, length time.Duration) {
	if t.Profile == "" || t.control == "" {
		return
	}
	t.profiling.Go(func() error {
		if err := os.MkdirAll(t.Profile, 0o755); err != nil {
			return err
		}
		file, err := os.Create(filepath.Join(t.Profile, fmt.Sprintf("%s.%s.%d.pprof", t.scenario.name, t.gateway.name, t.round)))
		if err != nil {
			return err
		}
		url := fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", t.control, math.Ceil(length.Seconds()))
		return errors.Join(fetch(ctx, url, nil, file), file.Close())
	})
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: publishers}}

// fetch posts a JSON body, or gets url if there is none, and copies the answer.
func fetch(ctx context.Context, url string, body []byte, to io.Writer) error {
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(response.Body, 500)) // the status says enough without it
		return fmt.Errorf("%s answered %s: %s", url, response.Status, why)
	}
	_, err = io.Copy(to, response.Body)
	return err
}
