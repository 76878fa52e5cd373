package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a gateway or a command that is being measured.
type process struct {
	cmd *exec.Cmd
	// log is the file that has its standard output and error.
	log string
	// exited is closed once err is set.
	exited chan struct{}
	err    error
}

func startProcess(ctx context.Context, dir string, argv, env []string) (*process, error) {
	p := &process{cmd: exec.CommandContext(ctx, argv[0], argv[1:]...), log: filepath.Join(dir, "log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), env...), log, log
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// cpuTime returns a process's user and system time from its CPU clock, which has none of /proc's 10 ms steps.
func cpuTime(pid int) time.Duration {
	var now unix.Timespec
	// This is the id that clock_getcpuclockid(3) gives on Linux. Callers notice a process that has exited.
	_ = unix.ClockGettime(int32(^pid<<3|2), &now)
	return time.Duration(now.Nano())
}

// peakRSS is from /proc, since the figure from wait(2) would include the parent's.
func (p *process) peakRSS() float64 { return p.memory("VmHWM") }

// ownRSS leaves out the pages of files, which are nearly all the program's code.
func (p *process) ownRSS() float64 { return p.memory("RssAnon") }

// memory returns a line of the process's status in MiB, or zero once it has exited.
func (p *process) memory(name string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	found := regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)
	if found == nil {
		return 0
	}
	kib, _ := strconv.ParseFloat(string(found[1]), 64)
	return kib / 1024
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // we made the file
	return string(text)
}

// lastWords returns the end of the log, for an error.
func (p *process) lastWords() string {
	lines := strings.Split(strings.TrimSpace(p.output()), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
