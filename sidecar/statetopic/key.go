package statetopic

import (
	"fmt"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/record"
)

// key names one record of a series.
type key struct {
	source record.TopicPartition
	series uint64
	number int
}

// keyFormat is stored data, and follows the group's name. Groups whose names differ only in characters that a
// topic's name cannot have share a topic.
const keyFormat = " %s %d %016x %d"

func (k key) encode(group string) []byte {
	return fmt.Appendf([]byte(group), keyFormat, k.source.Topic, k.source.Partition, k.series, k.number)
}

// decodeKey accepts only what encode writes for this group.
func decodeKey(group string, text []byte) (k key, ok bool) {
	_, err := fmt.Sscanf(strings.TrimPrefix(string(text), group), keyFormat, &k.source.Topic, &k.source.Partition, &k.series, &k.number)
	return k, err == nil && k.number >= 0 && string(k.encode(group)) == string(text)
}
