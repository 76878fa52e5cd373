package kafkaclient

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"
)

// Retention returns how long each topic keeps its records. It leaves out those that keep them for ever, and
// those whose settings we may not read.
func (c *Cluster) Retention(ctx context.Context, topics []string) (map[string]time.Duration, error) {
	found, err := c.TopicSettings(ctx, topics)
	periods := map[string]time.Duration{}
	for name, settings := range found {
		ms, _ := strconv.ParseInt(settings["retention.ms"].Value, 10, 64)
		if ms > 0 && ms < math.MaxInt64/int64(time.Millisecond) && strings.Contains(settings["cleanup.policy"].Value, "delete") {
			periods[name] = time.Duration(ms) * time.Millisecond
		}
	}
	return periods, err
}
