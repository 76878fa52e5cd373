// Package harness runs the real pushka binary against a Kafka cluster and a scriptable app, and checks
// the promises on what happens. A test makes a Scene, produces records, starts sidecars and calls Finish.
package harness

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// FullVariable names the environment variable that, when set, gives tests their full sizes and times.
const FullVariable = "PUSHKA_TEST_FULL"

// Scaled returns quick, or full if FullVariable is set.
func Scaled[T any](quick, full T) T {
	if os.Getenv(FullVariable) != "" {
		return full
	}
	return quick
}

var binaryDir string

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores run at once, unless -parallel says otherwise.
	err := flag.Set("test.parallel", strconv.Itoa(Scaled(6*runtime.GOMAXPROCS(0), 2)))
	if err == nil {
		binaryDir, err = os.MkdirTemp("", "pushka-e2e")
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// Race says whether the tests, and so the binary, are built with the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

var build = sync.OnceValue(func() error {
	if binaryDir == "" {
		return errors.New("this package's TestMain must call harness.Main")
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", "-race="+strconv.FormatBool(Race()), "-o", binaryDir, "./cmd/pushka")
	cmd.Dir = testkafka.Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return statSources()
})

// statSources makes go test's cache, which notes the files that a test looks at, depend on the binary's sources.
func statSources() error {
	return filepath.WalkDir(testkafka.Root(), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "examples" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !entry.IsDir():
			_, err = os.Lstat(path)
		}
		return err
	})
}

// Binary returns the path of pushka, which is built once.
func Binary(t testing.TB) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binaryDir, "pushka")
}

// Result is what a command left behind.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a pushka command to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return RunWithInput(t, "", args...)
}

// RunWithInput is Run with text on standard input.
func RunWithInput(t testing.TB, input string, args ...string) Result {
	t.Helper()
	return run(t, Binary(t), input, args)
}

// RunBinary is Run for another build of pushka.
func RunBinary(t testing.TB, binary string, args ...string) Result {
	t.Helper()
	return run(t, binary, "", args)
}

func run(t testing.TB, binary, input string, args []string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkafka.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, binary, nil, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		t.Fatalf("%v: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// command leaves out the developer's own settings for Pushka and for telemetry.
func command(ctx context.Context, binary string, env, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "PUSHKA_") || strings.HasPrefix(v, "OTEL_")
	})
	cmd.Env = slices.Concat(inherited, []string{"AWS_EC2_METADATA_DISABLED=true", "GORACE=atexit_sleep_ms=0"}, env)
	dieWithParent(cmd)
	return cmd
}
