package control

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/pushka-sidecar/pushka/internal/config"
)

const unixScheme = "unix://"

// splitAddress reads a control address: a loopback host:port, or unix:// and a path.
func splitAddress(address string) (network, where string, err error) {
	if path, ok := strings.CutPrefix(address, unixScheme); ok && path != "" {
		return "unix", path, nil
	}
	// The form that the log and the demo print is accepted too.
	where = strings.TrimSuffix(strings.TrimPrefix(address, "http://"), "/")
	if host, _, err := net.SplitHostPort(where); err != nil || !config.IsLoopback(host) {
		return "", "", fmt.Errorf("the control address %q is neither a loopback HOST:PORT nor unix://PATH; reach a pod's with kubectl exec or port-forward", address)
	}
	return "tcp", where, nil
}

func listenControl(address string) (net.Listener, error) {
	network, where, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		removeStale(where)
	}
	return listen("listen.control", network, where)
}

// removeStale removes a socket that a killed process left behind, and nothing else.
func removeStale(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // if it stays, listening fails and says so
	}
}

func listen(setting, network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, fmt.Errorf("%w; set %s to another address (port 0 picks a free one)", err, setting)
	}
	return l, nil
}

// addressOf returns a listener's address in the form that the configuration takes, and as a URL.
func addressOf(l net.Listener) (address, url string) {
	if address = l.Addr().String(); l.Addr().Network() == "unix" {
		return unixScheme + address, unixScheme + address
	}
	return address, "http://" + address
}
