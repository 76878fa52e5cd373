package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/pushka-sidecar/pushka/test/harness"
)

func TestACatchAllRouteLosesNoRecordAndCheckNamesIt(t *testing.T) {
	t.Parallel()
	for mode, level := range map[harness.Mode]string{harness.HTTPSingle: "warning", harness.HTTPBatch: "failed"} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, `<!doctype html><html><body><div id="root"></div></body></html>`)
			}))
			defer site.Close()
			wrong := "target.url: " + site.URL + "/recrods"
			s := harness.New(t, harness.Options{Mode: mode})
			s.Produce(harness.Keyed(10, 5)...)
			if got := harness.Run(t, "check", "--config", s.Config(wrong)); !regexp.MustCompile(level + ` +app .*catch-all`).MatchString(got.Stdout) {
				t.Errorf("got %+v", got)
			}
			sidecar := s.Start(wrong)
			sidecar.AwaitLog("catch-all")
			sidecar.Stop()
			s.Start()
			s.Finish()
		})
	}
}
