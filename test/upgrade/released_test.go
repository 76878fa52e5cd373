// Package upgrade tests that this build goes on from what the released one stored, and shares a group with it.
// See docs/testing.md.
package upgrade

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

const (
	releasedCommit   = "f5aa963248d37bc604089b349afb10bd9070c410"
	releasedVariable = "PUSHKA_TEST_RELEASED"
)

func TestMain(m *testing.M) { harness.Main(m) }

// released returns the path of the released pushka. It skips the test unless that is asked for and can be built.
func released(t *testing.T) string {
	t.Helper()
	if os.Getenv(releasedVariable) == "" {
		t.Skipf("set %s=1 to build the released commit, which takes minutes the first time", releasedVariable)
	}
	if err := runIn(testkafka.Root(), "git", "cat-file", "-e", releasedCommit); err != nil {
		t.Skipf("this checkout's history lacks the released commit: %v", err)
	}
	binary, err := buildReleased()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

var buildReleased = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "pushka", "released")
	binary := filepath.Join(dir, releasedCommit)
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	for _, command := range [][]string{
		{"git", "-C", testkafka.Root(), "archive", "--output", filepath.Join(source, "source.tar"), releasedCommit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-trimpath", "-o", "pushka", "./cmd/pushka"},
	} {
		if err := runIn(source, command...); err != nil {
			return "", err
		}
	}
	// A build that is cut short must leave nothing under the final name.
	return binary, os.Rename(filepath.Join(source, "pushka"), binary)
})

func runIn(dir string, command ...string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return nil
}

// operate runs a command of either build with the scene's configuration, and returns what it printed.
func operate(t *testing.T, s *harness.Scene, binary string, args ...string) string {
	t.Helper()
	result := harness.RunBinary(t, binary, append(args, "--config", s.Config())...)
	if result.Code != 0 {
		t.Fatalf("pushka %v exited with %d:\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
