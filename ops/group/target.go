package group

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/internal/render"
)

const earliest, latest = "earliest", "latest"

// Target is where a seek goes. Exactly one field is set.
type Target struct {
	edge   string
	offset *int64
	time   time.Time
	each   map[TP]int64
}

// ParseTarget reads earliest, latest, an offset, a time as render.ParseTime takes it, or an offset
// for each of some partitions, as in orders/0=17,orders/1=4.
func ParseTarget(s string, now time.Time) (*Target, error) {
	if edge := strings.ToLower(s); edge == earliest || edge == latest {
		return &Target{edge: edge}, nil
	}
	if n, err := strconv.ParseUint(s, 10, 63); err == nil {
		return &Target{offset: new(int64(n))}, nil
	}
	if !strings.Contains(s, "=") {
		t, err := render.ParseTime(s, now)
		if err != nil {
			return nil, fmt.Errorf("%w; or give earliest, latest or an offset", err)
		}
		return &Target{time: t}, nil
	}
	each := map[TP]int64{}
	for item := range strings.SplitSeq(s, ",") {
		label, number, _ := strings.Cut(item, "=")
		tp, labelErr := ParseLabel(label)
		offset, err := strconv.ParseUint(number, 10, 63)
		if labelErr != nil || err != nil || tp.Topic == "" {
			return nil, fmt.Errorf("%q is not TOPIC/PARTITION=OFFSET", item)
		}
		if _, twice := each[tp]; twice {
			return nil, fmt.Errorf("%s is given two offsets", tp)
		}
		each[tp] = int64(offset)
	}
	return &Target{each: each}, nil
}

// resolve returns the target's offset on each partition. It refuses one that is not in the log,
// because a consumer would then quietly go on from somewhere else.
func (g *Group) resolve(ctx context.Context, t *Target, partitions []TP, first map[TP]int64) (map[TP]int64, error) {
	if t.edge == earliest {
		return first, nil
	}
	if !t.time.IsZero() {
		return g.cluster.At(ctx, partitions, t.time)
	}
	ends, err := g.cluster.Latest(ctx, partitions)
	if err != nil || t.edge == latest {
		return ends, err
	}
	to := map[TP]int64{}
	maps.Copy(to, t.each)
	for _, tp := range partitions {
		if t.offset != nil {
			to[tp] = *t.offset
		}
		if to[tp] < first[tp] || to[tp] > ends[tp] {
			return nil, fmt.Errorf("offset %d is not in %s, which runs from %d to %d", to[tp], tp, first[tp], ends[tp])
		}
	}
	return to, nil
}
