package main

import (
	"os"
	"slices"
	"strings"
	"syscall"
)

// dropPointerChecks replaces a starting sidecar with itself under GODEBUG=cgocheck=0, which Go reads only
// as a process starts. The checks are for debugging C bindings, and the Kafka client pays for several on
// every record. A GODEBUG that names cgocheck is left alone, and so is a process that cannot be replaced.
func dropPointerChecks() {
	settings := os.Getenv("GODEBUG")
	if !slices.Contains(os.Args, "run") || strings.Contains(settings, "cgocheck=") {
		return
	}
	self, err := os.Executable()
	if err == nil && os.Setenv("GODEBUG", strings.TrimPrefix(settings+",cgocheck=0", ",")) == nil {
		_ = syscall.Exec(self, os.Args, os.Environ()) //nolint:gosec // The same program and arguments.
	}
}
