package main

import (
	"os"
	"strings"
	"testing"
)

func TestTheLastWordIsCompleted(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("conf", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("conf/pushka.yaml", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	root := newParser(new(commands)).Model.Node
	for line, want := range map[string]string{
		"pushka vers":                        "version",
		"pushka dlq red":                     "redrive",
		"pushka --log-level debug dlq red":   "redrive",
		"pushka dlq list --log-l":            "--log-level",
		"pushka run --topic demo --bro":      "--brokers",
		"pushka run --mode=batch --bro":      "--brokers",
		"pushka run --mode ":                 "single batch stream",
		"pushka run --mode=st":               "stream",
		"pushka run --brokers ":              "",
		"pushka run -c c":                    "conf/ conf/.",
		"pushka run --config conf/":          "conf/pushka.yaml",
		"pushka run --config ./conf/p":       "./conf/pushka.yaml",
		"pushka run --config missing/":       "",
		"pushka completion ":                 "bash zsh fish",
		"pushka completion bash ":            "",
		"pushka completion --log-level=x fi": "fish",
	} {
		if got := strings.Join(completions(root, line), " "); got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func TestOnlyTheLineBeforeTheCursorIsCompleted(t *testing.T) {
	t.Setenv("COMP_LINE", "pushka ru --mode batch")
	t.Setenv("COMP_POINT", "9")
	if got := lineToComplete(); got != "pushka ru" {
		t.Errorf("got %q", got)
	}
}
