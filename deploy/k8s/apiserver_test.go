// Package k8s_test checks the manifests against a real kube-apiserver.
package k8s_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

func needTools(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("needs %s on the PATH", strings.Join(names, ", "))
		}
	}
}

// run returns a command's standard output, or an error with its standard error.
func run(input, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// daemon runs a server until the test ends.
func daemon(t *testing.T, name string, args ...string) {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdout, cmd.Stderr = &log, &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		if err := cmd.Wait(); t.Failed() {
			t.Logf("%s (%v) wrote:\n%s", name, err, log.Bytes()[max(0, log.Len()-3000):])
		}
	})
}

// apiServer is a kube-apiserver of the test's own, with no controllers and no nodes.
type apiServer struct{ flags []string }

func startAPIServer(t *testing.T) apiServer {
	t.Helper()
	needTools(t, "kube-apiserver", "etcd", "kubectl")
	dir, token := t.TempDir(), rand.Text()
	client, peer, address := "http://"+harness.ReservePort(t), "http://"+harness.ReservePort(t), harness.ReservePort(t)
	daemon(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	keyFile := write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	host, port, err := net.SplitHostPort(address)
	must(t, err)
	daemon(t, "kube-apiserver", "--etcd-servers", client, "--cert-dir", dir,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.0.0.0/24", "--service-account-issuer", "https://"+address,
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--token-auth-file", write(t, dir, "tokens.csv", token+",admin,admin,system:masters\n"),
		// No controller is there to make the namespace's default account.
		"--disable-admission-plugins", "ServiceAccount")

	// The empty kubeconfig keeps kubectl away from the developer's own clusters.
	s := apiServer{[]string{
		"--kubeconfig", write(t, dir, "kubeconfig", ""), "--cache-dir", filepath.Join(dir, "cache"),
		"--server", "https://" + address, "--token", token, "--certificate-authority", filepath.Join(dir, "apiserver.crt"),
	}}
	testkafka.Eventually(t, func() error {
		_, err := s.kubectl("", "get", "--raw", "/readyz")
		return err
	})
	return s
}

func (s apiServer) kubectl(input string, args ...string) (string, error) {
	return run(input, "kubectl", append(args, s.flags...)...)
}

// apply refuses unknown fields, and takes a warning, such as one about pod security, for an error.
func (s apiServer) apply(manifests string) error {
	_, err := s.kubectl(manifests, "apply", "--server-side", "--validate=strict", "--warnings-as-errors", "-f", "-")
	return err
}
