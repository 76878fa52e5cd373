package status

import (
	"github.com/pushka-sidecar/pushka/dispatcher"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// AppTrouble says in a few fixed words what is wrong with the app, or "" if nothing is. An app that
// asks for time is working.
func (s *Subscription) AppTrouble() string {
	switch {
	case s.AppError != "" || s.Phase == WaitingForApp || s.Health == dispatcher.Down:
		return "the app cannot be reached"
	case s.Health == dispatcher.Failing:
		return "the app fails every record"
	}
	return ""
}

// Unready says why the subscription cannot deliver, or "" if it can. It is served to the network, so
// it leaves out the app's and the decoders' reasons, which may quote a record. Kafka's never do.
func (s *Subscription) Unready() string {
	switch {
	case s.Phase == Draining || s.Phase == Drained:
		return string(s.Phase)
	case s.KafkaError != "":
		return "Kafka cannot be reached, or refuses the subscription: " + render.Text(s.KafkaError)
	case s.WriteError != "":
		return render.Text(s.WriteError)
	case s.AppTrouble() != "":
		return s.AppTrouble()
	case s.StageError != "":
		return "the schema registry cannot be reached"
	case s.Undecodable != "":
		return "no record decodes"
	case s.Phase != Running:
		return string(s.Phase)
	}
	return ""
}

// Lag is the sum over the assigned partitions.
func (s *Subscription) Lag() (lag int64) {
	for _, p := range s.Partitions {
		lag += p.Lag
	}
	return lag
}

// finished counts the records that are done with, in whatever way.
func (s *Subscription) finished() uint64 {
	return s.Verdicts[dispatcher.Ack] + s.Forwarded + sum(s.DeadLetters) + sum(s.Skipped)
}

// failures counts the deliveries that the app answered with anything but an ack.
func (s *Subscription) failures() (n uint64) {
	for _, count := range s.Verdicts {
		n += count
	}
	return n - s.Verdicts[dispatcher.Ack]
}

func sum(counts map[record.Cause]uint64) (n uint64) {
	for _, count := range counts {
		n += count
	}
	return n
}
