package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no sidecar behind when go test's timeout ends the tests without their clean-up.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
