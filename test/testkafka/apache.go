package testkafka

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// ApacheVariable names the environment variable that, when set, lets tests start Apache Kafka themselves.
const ApacheVariable = "PUSHKA_TEST_APACHE"

// Apache is an Apache Kafka cluster of the test's own.
type Apache struct {
	*Cluster
	// Dir has a directory for each node, numbered from 1, with its log and its ports.
	Dir string
}

// StartApache starts one or three nodes with scripts/kafka, which describes the properties. It skips the
// test unless ApacheVariable is set.
func StartApache(t testing.TB, nodes int, properties ...string) *Apache {
	t.Helper()
	if os.Getenv(ApacheVariable) == "" {
		t.Skipf("set %s=1 to start Apache Kafka, which needs Java and Maven", ApacheVariable)
	}
	dir := t.TempDir()
	t.Cleanup(func() { Script(t, "stop", dir) })
	brokers := Script(t, append([]string{"start", dir, strconv.Itoa(nodes)}, properties...)...)
	return &Apache{Cluster: Connect(t, strings.Split(brokers, ",")), Dir: dir}
}

// Restart ends a node with a signal, TERM or KILL, and returns when it is back. Any goroutine may call it.
func (a *Apache) Restart(node int, signal string) error {
	_, err := script("restart", a.Dir, strconv.Itoa(node), signal)
	return err
}

// SpareAddress returns a node's address for the listener that a property put on @PORT1@, @PORT2@ and so on.
func (a *Apache) SpareAddress(node, spare int) string {
	a.t.Helper()
	ports, err := os.ReadFile(filepath.Join(a.Dir, strconv.Itoa(node), "ports"))
	a.must(err, "reading the node's ports")
	return "127.0.0.1:" + strings.Fields(string(ports))[1+spare]
}

// Script runs scripts/kafka and returns what it printed.
func Script(t testing.TB, args ...string) string {
	t.Helper()
	out, err := script(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func script(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(Root(), "scripts", "kafka"), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// Root returns the top directory of the checkout that holds the working directory.
var Root = sync.OnceValue(func() string {
	// Without a go.mod this is not a checkout's path, and whatever is looked for under it fails by name.
	module, _ := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(module)))
})
