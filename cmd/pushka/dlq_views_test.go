package main

import (
	"context"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/dlq"
)

func TestARedriveThatSendsNothingSaysWhy(t *testing.T) {
	all, oneKey := dlq.Filter{Pending: true}, dlq.Filter{Pending: true, Key: []byte("k")}
	for want, got := range map[string]string{
		"no letter is pending":             lastWord(dlq.Progress{}, all, nil),
		"no pending letter fits the flags": lastWord(dlq.Progress{}, oneKey, nil),
		"2 acked":                          lastWord(dlq.Progress{Acked: 2}, oneKey, nil),
		"0 acked":                          lastWord(dlq.Progress{}, all, context.Canceled),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q does not say %q", got, want)
		}
	}
}
