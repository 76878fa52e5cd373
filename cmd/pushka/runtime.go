package main

import (
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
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
	self, ok := startedAs(os.Args[0])
	if ok && os.Setenv("GODEBUG", strings.TrimPrefix(settings+",cgocheck=0", ",")) == nil {
		_ = syscall.Exec(self, os.Args, os.Environ()) //nolint:gosec // The same program and arguments.
	}
}

// startedAs returns the path that a command's name stands for, if the running executable is there. The path
// keeps a symlink's name, by which ps and pgrep know the process. Under a loader such as ld.so the executable
// is the loader, which would take our arguments for its own.
func startedAs(name string) (path string, ok bool) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", false
	}
	executable, err := os.Executable()
	if err != nil {
		return "", false
	}
	named, _ := os.Stat(path) // SameFile is false for a file that is missing.
	running, _ := os.Stat(executable)
	return path, os.SameFile(named, running)
}

// tuneRuntime trades memory for fewer collections while little is held, and bounds the heap when the
// buffer is full. GOGC, GOMEMLIMIT and GOMAXPROCS override it.
func tuneRuntime(buffer int64) {
	// A goroutine that waits inside the Kafka client keeps its processor until the runtime notices, which
	// can take milliseconds. With only two, a poll and a commit together would hold up every delivery.
	const leastProcessors = 3
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastProcessors {
		runtime.GOMAXPROCS(leastProcessors)
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(500)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(buffer*3/2 + 16<<20)
	}
}
