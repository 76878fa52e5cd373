package main

import (
	"testing"
	"time"
)

func TestFlagsTakeWordsAndDurationsAsTheFileDoes(t *testing.T) {
	t.Setenv("PUSHKA_LOG_LEVEL", "DEBUG")
	var cli commands
	if _, err := newParser(&cli).Parse([]string{"seek", "--to", "EARLIEST", "--timeout", "1d", "--log-format", "JSON"}); err != nil {
		t.Fatal(err)
	}
	if cli.LogLevel != "debug" || cli.LogFormat != "json" || cli.Seek.Timeout != 24*time.Hour {
		t.Errorf("got %+v and a timeout of %v", cli.logging, cli.Seek.Timeout)
	}
}
