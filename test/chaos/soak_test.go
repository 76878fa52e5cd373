package chaos

import (
	"flag"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/test/harness"
)

var soak = flag.Duration("soak", 0, "how long members come and go beside one that stays")

// A gauge is a reading that must stay flat, but for a tenth and this much slack.
type gauge struct {
	name     string
	slack    float64
	read     func(*testing.T, *harness.Sidecar) float64
	readings []float64
}

func metric(name string) func(*testing.T, *harness.Sidecar) float64 {
	line := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`)
	return func(t *testing.T, s *harness.Sidecar) float64 {
		_, body := s.Get("/metrics")
		found := line.FindStringSubmatch(body)
		if found == nil {
			t.Fatalf("/metrics has no %s", name)
		}
		value, err := strconv.ParseFloat(found[1], 64)
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestSoakKeepsGoroutinesFilesAndMemoryFlat(t *testing.T) {
	if *soak == 0 {
		t.Skip("give -soak a duration, or run make soak")
	}
	for _, options := range []harness.Options{
		{Mode: harness.HTTPSingle},
		{Mode: harness.GRPCStream, Settings: []string{harness.ConsumerProtocol}},
	} {
		t.Run(options.Mode.String(), func(t *testing.T) {
			t.Parallel()
			options.Partitions, options.Forget = 6, true
			churn(t, harness.New(t, options))
		})
	}
}

func churn(t *testing.T, s *harness.Scene) {
	gauges := []gauge{
		{name: "goroutines", slack: 10, read: metric("go_goroutines")},
		{name: "open files", slack: 10, read: func(_ *testing.T, s *harness.Sidecar) float64 { return float64(s.Usage().Files) }},
		{name: "RSS", slack: 8 << 20, read: func(_ *testing.T, s *harness.Sidecar) float64 { return float64(s.Usage().RSS) }},
	}
	s.App.Handle(unreliable)
	stayer := s.Start()
	_, stop := s.Feed(200, 499)
	for end := time.Now().Add(*soak); time.Now().Before(end); {
		visitor := s.Start()
		s.AwaitShared(stayer, visitor)
		s.AwaitProgress(100)
		visitor.Stop()
		s.AwaitShared(stayer)
		s.AwaitProgress(200)
		for i := range gauges {
			gauges[i].readings = append(gauges[i].readings, gauges[i].read(t, stayer))
		}
	}
	stop()
	s.Kafka.AwaitNoLag(s.Group, s.Topic)
	s.Check()
	t.Logf("%d members came and went over %d records, of which %d were repeated", len(gauges[0].readings), s.App.Acked(), s.App.Counts().Repeats)
	for _, g := range gauges {
		g.check(t)
	}
}

// check compares the run's last quarter with its second; the first is for warming up.
func (g gauge) check(t *testing.T) {
	quarter := len(g.readings) / 4
	if quarter == 0 {
		t.Fatalf("%v is too short to tell", *soak)
	}
	median := func(readings []float64) float64 { return slices.Sorted(slices.Values(readings))[len(readings)/2] }
	early, late := median(g.readings[quarter:2*quarter]), median(g.readings[3*quarter:])
	t.Logf("%s: %.0f early, %.0f late", g.name, early, late)
	if late > 1.1*early+g.slack {
		t.Errorf("%s grew", g.name)
	}
}
