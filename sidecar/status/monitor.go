package status

import (
	"slices"
	"sync"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/render"
)

const (
	// SampleEvery is how often a Monitor wants a snapshot.
	SampleEvery = time.Second
	// windowSamples is how many snapshots rates and the diagnosis look back over, and historyPoints
	// how many the charts do.
	windowSamples = 6
	historyPoints = 300
)

// Monitor remembers enough of the recent snapshots to give rates, charts and a diagnosis at once.
// The zero value is ready, and it is safe for concurrent use.
type Monitor struct {
	// Flags must be set before the first use.
	Flags Flags

	mu      sync.Mutex
	windows map[string]window
	history map[string][]Point
}

// Report is the state of one sidecar, as the status command and the page show it.
type Report struct {
	Version       string `json:"version"`
	Subscriptions []View `json:"subscriptions"`
}

// View is a subscription's snapshot and what follows from its recent past.
type View struct {
	Subscription
	Rates    Rates `json:"rates"`
	TotalLag int64 `json:"lag"`
	// Summary says how things stand if Diagnosis is empty.
	Summary   string    `json:"summary"`
	Diagnosis []Finding `json:"diagnosis"`
	History   []Point   `json:"history,omitempty"`
	HeldKeys  []HeldKey `json:"held_keys"`

	// These stand in for the snapshot's fields of the same names, in a form that can be shown.
	Verdicts map[string]uint64 `json:"verdicts"`
	Troubled []Trouble         `json:"troubled"`
	HotKeys  []HotKey          `json:"hot_keys"`
}

// Trouble is a record that holds up its lane, with its key and reason as inert text.
type Trouble struct {
	dispatcher.Trouble
	KeyText string `json:"key_text"`
}

// HotKey is a key with many of the recent records, also given as inert text.
type HotKey struct {
	dispatcher.HotKey
	KeyText string `json:"key_text"`
}

// Point is one moment in the charts.
type Point struct {
	TimeMs int64 `json:"time_ms"`
	Lag    int64 `json:"lag"`
	Rates
}

// Add takes a snapshot into the monitor's memory.
func (m *Monitor) Add(now time.Time, subs []Subscription) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.windows == nil {
		m.windows, m.history = map[string]window{}, map[string][]Point{}
	}
	for _, s := range subs {
		w := last(m.windows[s.Name].with(now, s), windowSamples)
		m.windows[s.Name] = w
		if len(w) > 1 {
			m.history[s.Name] = last(append(m.history[s.Name], Point{now.UnixMilli(), s.Lag(), last(w, 2).rates()}), historyPoints)
		}
	}
}

func last[S ~[]E, E any](s S, n int) S { return s[max(0, len(s)-n):] }

// Views sets a fresh snapshot against the remembered ones.
func (m *Monitor) Views(now time.Time, subs []Subscription) []View {
	m.mu.Lock()
	defer m.mu.Unlock()
	views := make([]View, len(subs))
	for i, s := range subs {
		views[i] = view(m.windows[s.Name].with(now, s))
		views[i].History = slices.Clone(m.history[s.Name])
		for j, f := range views[i].Diagnosis {
			views[i].Diagnosis[j].Command = m.Flags.complete(f.Command)
		}
	}
	return views
}

// reasonLimit is the most characters of an app's reason that are shown.
const reasonLimit = 200

func reason(s string) string { return render.Text(render.Cut(s, reasonLimit)) }

func view(w window) View {
	s := w.now().Subscription
	v := View{
		Subscription: s, Rates: w.rates(), TotalLag: s.Lag(), Summary: summarize(w), Diagnosis: diagnose(w), HeldKeys: heldKeys(&s, w.now().at),
		Verdicts: map[string]uint64{}, Troubled: []Trouble{}, HotKeys: []HotKey{},
	}
	v.HealthReason = reason(s.HealthReason)
	for kind, n := range s.Verdicts {
		v.Verdicts[dispatcher.Kind(kind).String()] = n
	}
	for _, t := range s.Troubled {
		t.Reason = reason(t.Reason)
		v.Troubled = append(v.Troubled, Trouble{t, render.Key(t.Key)})
	}
	for _, k := range s.HotKeys {
		v.HotKeys = append(v.HotKeys, HotKey{k, render.Key(k.Key)})
	}
	return v
}
