package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

// start says where a sidecar would begin on a topic, and how much lies before it.
func (c *checker) start(ctx context.Context, sub *config.Subscription, topic kafkaclient.Topic, starts start.Starts) (string, error) {
	if err := starts.Locate(ctx, c.cluster, topic, sub.Start); err != nil {
		return "", err
	}
	partitions := topic.List()
	first, err := c.cluster.Earliest(ctx, partitions)
	if err != nil {
		return "", err
	}
	readable, err := c.cluster.Latest(ctx, partitions)
	if err != nil {
		return "", err
	}
	ends, err := c.cluster.Ends(ctx, partitions)
	if err != nil {
		return "", err
	}
	var backlog, expired, beyond, paused int64
	reasons := map[start.Reason]int{}
	for _, tp := range partitions {
		from := starts[tp].Position()
		reasons[starts[tp].Reason]++
		backlog += max(0, readable[tp]-from.Within(first[tp], ends[tp]))
		if starts[tp].HasCommit() && starts[tp].Reason != start.Recreated {
			expired += max(0, first[tp]-from.Base)
		}
		if from.Base > ends[tp] {
			beyond++
		}
		if from.Paused {
			paused++
		}
	}
	detail := fmt.Sprintf("on %s the group %s, with a backlog of %s", topic.Name, where(reasons, sub.Start), render.Plural(backlog, "record"))
	var warnings []string
	if n := reasons[start.Recreated]; n > 0 {
		warnings = append(warnings, "the topic was recreated, so it starts at the beginning of "+render.Plural(n, "partition"))
	}
	if beyond > 0 {
		warnings = append(warnings, "it reads "+render.Plural(beyond, "partition")+" again, where its offset is beyond the end")
	}
	if expired > 0 {
		warnings = append(warnings, "retention has removed "+render.Plural(expired, "offset")+" that it had not reached")
	}
	if paused > 0 {
		warnings = append(warnings, "an operator paused "+render.Plural(paused, "partition")+", which pushka resume undoes")
	}
	if len(warnings) > 0 {
		return "", warning{errors.New(detail + "; " + strings.Join(warnings, "; "))}
	}
	return detail, nil
}

// where words the reasons for a topic's starts.
func where(reasons map[start.Reason]int, setting config.Start) string {
	switch {
	case reasons[start.NewTopic] > 0:
		return fmt.Sprintf("has no offsets and begins at %s", setting)
	case reasons[start.Copied] > 0:
		return "goes on from offsets that were copied from another cluster"
	case reasons[start.Committed] > 0:
		return "goes on from the committed offsets"
	}
	return "has only the offsets of an earlier topic"
}
