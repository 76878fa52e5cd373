package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// With podAppVariable set to an address, the test binary is a pod's app.
const podAppVariable = "PUSHKA_TEST_POD_APP"

func init() {
	if address := os.Getenv(podAppVariable); address != "" {
		servePodApp(address)
	}
}

// servePodApp is the worst case for a handover: its work has an effect well before it answers, and
// SIGTERM kills it on the spot.
func servePodApp(address string) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test's process
		os.Exit(1)
	}()
	log.Fatal(http.ListenAndServe(address, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		value, _ := io.ReadAll(r.Body)
		fmt.Printf("%s %s %s\n", address, r.Header.Get("Pushka-Key"), value)
		time.Sleep(50 * time.Millisecond)
	})))
}

// kubelet starts and stops pods in the real one's order, with the hooks and probes of the shipped manifests.
type kubelet struct {
	t        *testing.T
	scene    *harness.Scene
	manifest shippedPod
	// journal is the output of all the apps: one line for each record, in order of arrival.
	journal *os.File
}

type runningPod struct {
	address string
	sidecar *harness.Process
	app     *exec.Cmd
}

// start runs the sidecar, and the app once the sidecar's startup probe has passed.
func (k *kubelet) start() *runningPod {
	k.t.Helper()
	container, p := k.manifest.Sidecars[0], &runningPod{address: harness.ReservePort(k.t)}
	file := k.scene.Config("target.url: http://" + p.address + "/records")
	p.sidecar = harness.Spawn(k.t, []string{"PUSHKA_CONFIG=" + file}, container.Args...)
	if status, body := p.sidecar.Get(container.StartupProbe.HTTPGet.Path); status != http.StatusOK {
		k.t.Fatalf("without its app the sidecar fails its startup probe, so the app would never start: %s", body)
	}

	p.app = exec.CommandContext(k.t.Context(), os.Args[0])
	p.app.Env, p.app.Stdout, p.app.Stderr = append(os.Environ(), podAppVariable+"="+p.address), k.journal, os.Stderr
	_, err := p.app.StdinPipe()
	if err == nil {
		err = p.app.Start()
	}
	if err != nil {
		k.t.Fatal(err)
	}
	k.t.Cleanup(func() { _ = p.app.Wait() }) // killed by then
	return p
}

// stop runs both preStop hooks at once. The app gets SIGTERM when its hook has returned, and the
// sidecar when its own has and the app has exited.
func (k *kubelet) stop(p *runningPod) {
	k.t.Helper()
	_, control := p.sidecar.Addresses()
	hook := harness.Spawn(k.t, []string{"PUSHKA_CONTROL=" + control}, k.manifest.Sidecars[0].Lifecycle.PreStop.Exec.Command[1:]...)
	if status, body := p.sidecar.Get(k.manifest.AppPreStop.HTTPGet.Path); status != http.StatusOK {
		k.t.Fatalf("the app's preStop hook failed: %d %s", status, body)
	}
	if err := p.app.Process.Signal(syscall.SIGTERM); err != nil {
		k.t.Fatal(err)
	}
	_ = p.app.Wait() // reports the signal
	if code := hook.Wait(); code != 0 {
		k.t.Fatalf("the sidecar's preStop hook exited with %d", code)
	}
	p.sidecar.Stop()
}

func (k *kubelet) readJournal() string {
	k.t.Helper()
	text, err := os.ReadFile(k.journal.Name())
	if err != nil {
		k.t.Fatal(err)
	}
	return string(text)
}

func TestARollingUpdateInTheKubeletsOrderLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const keys, replicas = 60, 2
	s := harness.New(t, harness.Options{Mode: harness.HTTPSingle, Partitions: 6, Unchecked: true})
	journal, err := os.OpenFile(filepath.Join(t.TempDir(), "journal"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	k := &kubelet{t, s, readShippedPod(t), journal}

	// awaitWork keeps a second's backlog before the group until the pod has handled more of it.
	produced := 0
	awaitWork := func(p *runningPod) {
		before := strings.Count(k.readJournal(), p.address+" ")
		testkafka.Eventually(t, func() error {
			text := k.readJournal()
			if produced-strings.Count(text, "\n") < 20*keys {
				records := harness.Keyed(20*keys, keys)
				for _, r := range records {
					r.Value = []byte(strconv.Itoa(produced))
					produced++
				}
				s.Produce(records...)
			}
			if strings.Count(text, p.address+" ") < before+keys {
				return fmt.Errorf("the pod at %s gets no records", p.address)
			}
			return nil
		})
	}
	var pods []*runningPod
	for range replicas {
		pods = append(pods, k.start())
	}
	for range harness.Scaled(replicas, 5*replicas) {
		fresh := k.start()
		awaitWork(fresh)
		awaitWork(pods[0])
		k.stop(pods[0])
		pods = append(pods[1:], fresh)
	}
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	for _, p := range pods {
		k.stop(p)
	}

	checkJournal(t, k.readJournal(), produced, keys)
	if letters := s.DeadLetters(); len(letters) > 0 {
		t.Errorf("%d dead letters", len(letters))
	}
}

// The kubelet updates a mounted ConfigMap in the pods that a rollout is about to replace.
func TestTheDrainHookWorksWithTheNextReleasesConfiguration(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.Options{})
	sidecar := s.Start()
	_, control := sidecar.Addresses()
	next := s.Config("listen.control: "+control, "target.token: ${SET_ONLY_IN_NEW_PODS}", "known_only_to_new_pods: true")
	hook := func() *harness.Process {
		return harness.Spawn(t, []string{"PUSHKA_CONFIG=" + next}, readShippedPod(t).Sidecars[0].Lifecycle.PreStop.Exec.Command[1:]...)
	}
	if code := hook().Wait(); code != 0 {
		t.Fatalf("the hook exited with %d", code)
	}
	sidecar.AwaitLog(`"msg":"drained"`)

	// With no sidecar to drain, the file is the likelier mistake.
	next = s.Config("listen.control: "+harness.ReservePort(t), "known_only_to_new_pods: true")
	if failed := hook(); failed.Wait() != 2 || !strings.Contains(failed.Output(), "known_only_to_new_pods") {
		t.Errorf("the hook exited with %d and wrote %q", failed.Wait(), failed.Output())
	}
}

// checkJournal requires that each key's records arrived once and in order. Key i has the values i, i+keys, and so on.
func checkJournal(t *testing.T, journal string, produced, keys int) {
	t.Helper()
	seen := make([]int, keys)
	for line := range strings.Lines(journal) {
		var pod string
		var key, value int
		if _, err := fmt.Sscanf(line, "%s key-%d %d", &pod, &key, &value); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		if want := key + seen[key]*keys; value != want {
			t.Fatalf("the pod at %s got record %d of key-%d when %d was next", pod, value, key, want)
		}
		seen[key]++
	}
	if got := strings.Count(journal, "\n"); got != produced {
		t.Errorf("the apps got %d records of %d", got, produced)
	}
}
