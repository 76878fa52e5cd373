package control

import (
	"fmt"
	"net/http"
	"strings"
)

// probeHandler serves the metrics address. A pod may open that to the network, so nothing here acts
// or shows record data.
func probeHandler(s Sidecar, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.Live(); err != nil {
			say(w, http.StatusServiceUnavailable, err.Error())
			return
		}
		say(w, http.StatusOK, "live")
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		var problems []string
		for _, sub := range s.Status() {
			if why := sub.Unready(); why != "" {
				problems = append(problems, sub.Name+": "+why)
			}
		}
		if len(problems) > 0 {
			say(w, http.StatusServiceUnavailable, strings.Join(problems, "\n"))
			return
		}
		say(w, http.StatusOK, "ready")
	})
	mux.HandleFunc("GET /drained", func(w http.ResponseWriter, r *http.Request) { awaitDrained(s, w, r) })
	return mux
}

func awaitDrained(s Sidecar, w http.ResponseWriter, r *http.Request) {
	select {
	case <-s.Drained():
	case <-r.Context().Done():
	}
	// The process's end follows its drain closely, and must not hide it.
	select {
	case <-s.Drained():
		say(w, http.StatusOK, "drained")
	default:
		say(w, http.StatusServiceUnavailable, "the sidecar stopped before it had drained")
	}
}

func say(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = fmt.Fprintln(w, text) // the caller may have gone
}
