package harness

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/sidecar/status"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// Process is a running pushka. Its output is printed if the test fails, and a panic or a data race in it
// fails the test.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	output output
	// toldToStop says that it was sent SIGTERM.
	toldToStop atomic.Bool
}

// output collects both of a process's streams.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

// Spawn starts pushka with these arguments and added NAME=VALUE variables. It is killed when the test ends.
func Spawn(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return spawn(t, Binary(t), env, args...)
}

func spawn(t testing.TB, binary string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: command(context.Background(), binary, env, args), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the exit code is read from ProcessState
	}()
	t.Cleanup(p.end)
	return p
}

var crashReport = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: |SIGSEGV|SIGABRT)`)

func (p *Process) end() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
	log := p.Output()
	if at := crashReport.FindStringIndex(log); at != nil {
		p.t.Errorf("pushka %d crashed or raced:\n%.8000s", p.cmd.Process.Pid, log[at[0]:])
	}
	if end, _ := p.cmd.ProcessState.Sys().(syscall.WaitStatus); end.Signal() == syscall.SIGSEGV || end.Signal() == syscall.SIGABRT {
		p.t.Errorf("pushka %d crashed in C", p.cmd.Process.Pid)
	}
	if p.t.Failed() {
		const shown = 12_000
		p.t.Logf("pushka %d (%v) wrote:\n%s", p.cmd.Process.Pid, p.cmd.ProcessState, log[max(0, len(log)-shown):])
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) {
	if signal == syscall.SIGTERM {
		p.toldToStop.Store(true)
	}
	_ = p.cmd.Process.Signal(signal)
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited says whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code once there is one; -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(testkafka.Patience):
		p.t.Fatalf("pushka %d is still running after %v", p.cmd.Process.Pid, testkafka.Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires a clean exit. It first lets the process get as far as handling signals.
func (p *Process) Stop() {
	p.t.Helper()
	p.AwaitLog(listening)
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("pushka %d exited with %d after SIGTERM", p.cmd.Process.Pid, code)
	}
}

// Output returns all that the process has written.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// Logs returns the whole lines so far that match every one of the regular expressions.
func (p *Process) Logs(patterns ...string) []string {
	lines := strings.Split(p.Output(), "\n")
	lines = lines[:len(lines)-1]
	for _, pattern := range patterns {
		re := regexp.MustCompile(pattern)
		lines = slices.DeleteFunc(lines, func(line string) bool { return !re.MatchString(line) })
	}
	return lines
}

// AwaitLog returns the first line that matches every one of the regular expressions, once there is one.
func (p *Process) AwaitLog(patterns ...string) string {
	p.t.Helper()
	testkafka.Eventually(p.t, func() error {
		exited := p.Exited()
		if len(p.Logs(patterns...)) > 0 {
			return nil
		}
		if exited {
			p.t.Fatalf("pushka exited (%v) and no line of its log matches %q", p.cmd.ProcessState, patterns)
		}
		return fmt.Errorf("no line of the log matches %q", patterns)
	})
	return p.Logs(patterns...)[0]
}

const listening = `"msg":"listening"`

// Addresses returns the host:port of each listener.
func (p *Process) Addresses() (metrics, control string) {
	p.t.Helper()
	var line struct{ Metrics, Control string }
	if err := json.Unmarshal([]byte(p.AwaitLog(listening)), &line); err != nil {
		p.t.Fatal(err)
	}
	return line.Metrics, line.Control
}

// Get fetches a path from the metrics listener.
func (p *Process) Get(path string) (code int, body string) {
	p.t.Helper()
	metrics, _ := p.Addresses()
	return p.get(metrics, path)
}

// Status returns what the control listener says of the first subscription.
func (p *Process) Status() status.View {
	p.t.Helper()
	_, control := p.Addresses()
	_, body := p.get(control, "/v1/status")
	var report status.Report
	if err := json.Unmarshal([]byte(body), &report); err != nil || len(report.Subscriptions) == 0 {
		p.t.Fatalf("the status is %q: %v", body, err)
	}
	return report.Subscriptions[0]
}

func (p *Process) get(address, path string) (code int, body string) {
	p.t.Helper()
	client := http.Client{Timeout: testkafka.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + path)
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		p.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// Usage is what a process takes from the system.
type Usage struct {
	RSS, PeakRSS int64
	Files        int
}

// Usage reads /proc, and skips the test where there is none.
func (p *Process) Usage() Usage {
	p.t.Helper()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		p.t.Skip("measuring a process needs Linux")
	}
	dir := "/proc/" + strconv.Itoa(p.cmd.Process.Pid)
	text, err := os.ReadFile(dir + "/status")
	if err != nil {
		p.t.Fatal(err)
	}
	files, err := os.ReadDir(dir + "/fd")
	if err != nil {
		p.t.Fatal(err)
	}
	size := func(name string) (bytes int64) {
		_, rest, _ := strings.Cut(string(text), name+":")
		if _, err := fmt.Sscan(rest, &bytes); err != nil {
			p.t.Fatalf("%s in %s/status: %v", name, dir, err)
		}
		return bytes << 10
	}
	return Usage{RSS: size("VmRSS"), PeakRSS: size("VmHWM"), Files: len(files)}
}
