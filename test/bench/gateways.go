package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pushka-sidecar/pushka/test/bench/app"
	"github.com/pushka-sidecar/pushka/test/promise"
)

// A gateway is whatever takes records from the broker to the app.
type gateway struct {
	name, protocol string
	// order is the order that it claims to keep.
	order promise.Rules
	// command is empty for Pushka, which is binary.
	command []string
	binary  string
	env     []string

	// subscription is YAML for Pushka, on top of the scenario's.
	subscription string
	// avro gives it the scenario's records in Avro.
	avro bool
	// unscraped leaves Pushka's metrics unread, and traced sends its spans to a collector.
	unscraped, traced bool
}

func (g gateway) isPushka() bool { return len(g.command) == 0 }

// Pushka's gateways are named for their protocols.
const (
	grpcSingle = "grpc-single"
	grpcBatch  = "grpc-batch"
	grpcStream = "grpc-stream"
	httpSingle = "http-single"
	httpBatch  = "http-batch"
)

var pushkaModes = []string{grpcStream, grpcBatch, httpBatch, grpcSingle, httpSingle}

func pushka(mode string) gateway { return gateway{name: mode, protocol: mode} }

// The peers that the targets name.
const (
	daprGRPC     = "dapr-grpc"
	daprGRPCBulk = "dapr-grpc-bulk"
	daprHTTP     = "dapr-http"
	daprHTTPBulk = "dapr-http-bulk"
	bentoSingle  = "bento-http-ordered"
	bentoBatch   = "bento-http-batch-ordered"
)

var (
	// inRuns is key order in which one call may hold several records of a key.
	inRuns    = promise.Rules{KeyRuns: true}
	unordered = promise.Rules{Unordered: true}
)

// knownPeers are the launch scripts that --peers looks for.
var knownPeers = []gateway{
	{name: daprGRPC, protocol: "dapr-grpc"},
	{name: daprGRPCBulk, protocol: "dapr-grpc-bulk", order: inRuns},
	{name: daprHTTP, protocol: "cloudevents"},
	{name: daprHTTPBulk, protocol: "dapr-bulk", order: inRuns},
	{name: "dapr-http-dlq", protocol: "cloudevents"},
	{name: bentoSingle, protocol: "raw"},
	{name: bentoBatch, protocol: "lines", order: inRuns},
	{name: "bento-http", protocol: "raw", order: unordered},
	{name: "bento-http-batch", protocol: "lines", order: unordered},
	{name: "bento-http-dlq", protocol: "raw", order: unordered},
}

func (o *options) peers() (peers []gateway, err error) {
	if o.Peers == "" {
		return nil, nil
	}
	for _, peer := range knownPeers {
		script := filepath.Join(o.Peers, peer.name)
		if _, err := os.Stat(script); err == nil {
			peer.command = []string{"sh", script}
			peers = append(peers, peer)
		}
	}
	if len(peers) == 0 {
		err = fmt.Errorf("--peers: %s has no script with a known name, such as %s; give others with --gateway", o.Peers, daprGRPC)
	}
	return peers, err
}

func (o *options) guests() (guests []gateway, err error) {
	for _, flag := range o.Gateway {
		parts := strings.SplitN(flag, ":", 3)
		if len(parts) < 3 || parts[0] == "" || parts[2] == "" {
			return nil, fmt.Errorf("--gateway is %q; write it as NAME:PROTOCOL:COMMAND", flag)
		}
		// With exec, the process that is measured is the gateway and not its shell.
		guest := gateway{name: parts[0], order: inRuns, command: []string{"sh", "-c", "exec " + parts[2]}}
		var anyOrder bool
		if guest.protocol, anyOrder = strings.CutSuffix(parts[1], ",unordered"); anyOrder {
			guest.order = unordered
		}
		if err := app.CheckProtocol(guest.protocol); err != nil {
			return nil, fmt.Errorf("--gateway %s: %w", guest.name, err)
		}
		guests = append(guests, guest)
	}
	return guests, nil
}

// A match is a scenario and the gateways that run it.
type match struct {
	*scenario
	gateways []gateway
}

func (o *options) matches() (matches []match, err error) {
	chosen, err := findScenarios(o.Scenarios)
	if err != nil {
		return nil, err
	}
	peers, err := o.peers()
	if err != nil {
		return nil, err
	}
	guests, err := o.guests()
	if err != nil {
		return nil, err
	}
	for _, s := range chosen {
		if gateways := o.withBinaries(o.lineUp(s, peers, guests)); len(gateways) > 0 {
			matches = append(matches, match{s, gateways})
		}
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("--only %v matches no gateway of those scenarios; --list names them", o.Only)
	}
	return matches, nil
}

// lineUp picks a scenario's usual gateways, or with --only, any that can run it.
func (o *options) lineUp(s *scenario, peers, guests []gateway) []gateway {
	able := slices.Clone(s.variants)
	if able == nil {
		for _, mode := range pushkaModes {
			able = append(able, pushka(mode))
		}
	}
	if s.open {
		able = slices.Concat(able, peers, baselines(), guests)
	}
	return slices.DeleteFunc(able, func(g gateway) bool {
		if o.Only != nil {
			return !o.Only.MatchString(g.name)
		}
		return s.variants == nil && !slices.Contains(s.usual, g.name) && !slices.ContainsFunc(guests, func(guest gateway) bool { return guest.name == g.name })
	})
}

// withBinaries repeats each of Pushka's gateways for each --pushka. Those after the first are named MODE@2 and so on.
func (o *options) withBinaries(gateways []gateway) (all []gateway) {
	for _, g := range gateways {
		if !g.isPushka() || len(o.Pushka) == 0 {
			all = append(all, g)
			continue
		}
		for i, binary := range o.Pushka {
			build := g
			if build.binary = binary; i > 0 {
				build.name = fmt.Sprintf("%s@%d", g.name, i+1)
			}
			all = append(all, build)
		}
	}
	return all
}
