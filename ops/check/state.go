package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/sidecar/start"
	"github.com/pushka-sidecar/pushka/sidecar/statetopic"
)

const statePatience = 15 * time.Second

// state checks the topic for what commits have no room for, and reads what the present ones point at.
func (c *checker) state(ctx context.Context, sub *config.Subscription, starts start.Starts) (string, error) {
	detail := statetopic.Name(sub.Group) + " can take what a commit has no room for"
	if err := statetopic.Check(ctx, c.cluster, sub.Group); errors.Is(err, statetopic.ErrMissing) {
		detail = statetopic.Name(sub.Group) + " does not exist; it is created if a commit runs out of room"
	} else if err != nil {
		return "", warning{fmt.Errorf("a sidecar would run, but with hundreds of keys waiting a handover would repeat records: %w", err)}
	}
	ctx, cancel := context.WithTimeout(ctx, statePatience)
	defer cancel()
	failures := starts.Complete(ctx, c.cluster, sub.Group, slices.Collect(maps.Keys(starts)))
	for tp, err := range failures {
		return "", warning{fmt.Errorf("a start would repeat records on %s, such as %s: %w", render.Plural(len(failures), "partition"), tp, err)}
	}
	return detail, nil
}
