package holds

import (
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// mostShown bounds Summary.Oldest.
const mostShown = 10

// Summary is a snapshot of a subscription's holds.
type Summary struct {
	// Keys counts the holds, and Letters their letters. After a crash there may be more letters than that.
	Keys    int   `json:"keys"`
	Letters int64 `json:"letters"`
	// ForOperator counts the holds whose letter is not tried by itself.
	ForOperator int `json:"for_operator"`
	// InSource counts the records that wait in the source for want of a hold, and Refusal says why.
	InSource int    `json:"in_source"`
	Refusal  string `json:"refusal,omitempty"`
	// Oldest lists the few that have lasted longest.
	Oldest []Key `json:"oldest"`
}

// Key describes a hold by its first letter's record.
type Key struct {
	Topic     string       `json:"topic"`
	Partition int32        `json:"partition"`
	Offset    int64        `json:"offset"`
	Key       []byte       `json:"key"`
	Cause     record.Cause `json:"cause"`
	Reason    string       `json:"reason"`
	Letters   int64        `json:"letters"`
	Since     time.Time    `json:"since"`
	// RetryAt is zero if the letter waits for an operator, or the hold is Releasing its letters to the app.
	RetryAt   time.Time `json:"retry_at,omitzero"`
	Releasing bool      `json:"releasing"`
}

// NeedsOperator reports whether the key stays held until a redrive or a discard.
func (k *Key) NeedsOperator() bool { return !k.Releasing && k.RetryAt.IsZero() }

// AddTo adds the holds of the named partition to a summary.
func (s *Set) AddTo(sum *Summary, name record.TopicPartition) {
	for _, h := range s.all {
		if h.phase != waiting && h.phase != releasing {
			continue
		}
		sum.Keys, sum.Letters = sum.Keys+1, sum.Letters+h.Letters
		if h.phase == waiting && h.retryAt.IsZero() {
			sum.ForOperator++
		}
		i := len(sum.Oldest)
		for i > 0 && sum.Oldest[i-1].Since.Unix() > h.Since {
			i--
		}
		if i == mostShown {
			continue
		}
		key := Key{
			Topic: name.Topic, Partition: name.Partition, Offset: h.Next, Key: h.Key, Cause: h.Cause, Reason: h.Reason,
			Letters: h.Letters, Since: time.Unix(h.Since, 0), Releasing: h.phase == releasing,
		}
		if !key.Releasing {
			key.RetryAt = h.retryAt
		}
		sum.Oldest = slices.Insert(sum.Oldest[:min(len(sum.Oldest), mostShown-1)], i, key)
	}
}
