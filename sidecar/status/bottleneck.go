package status

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// Something always limits the speed of a backlog. That is worth naming only if the lag has been more
// than promptly's worth of work for all of sustained, and will not be gone within briefly.
const (
	promptly  = 2 * time.Second
	sustained = 4 * time.Second
	briefly   = 30 * time.Second
)

func activeLag(s *sample) (lag int64) {
	for _, p := range s.Partitions {
		if !p.Paused {
			lag += p.Lag
		}
	}
	return lag
}

func behind(w window) bool {
	if w.span() < sustained {
		return false
	}
	ordinary := w.rates().Finished * promptly.Seconds()
	for i := range w {
		if float64(activeLag(&w[i])) <= ordinary {
			return false
		}
	}
	gained := float64(activeLag(&w[0])-activeLag(w.now())) / w.span().Seconds()
	return float64(activeLag(w.now())) > gained*briefly.Seconds()
}

// bottlenecks names what keeps a working subscription from catching up. The lag and the queue behind
// a stuck record are its doing, and are not blamed on anything else.
func bottlenecks(w window, stuck []dispatcher.Trouble) (findings []Finding) {
	if !behind(w) {
		return nil
	}
	limit, found := limitingFactor(w)
	// A hot key makes its partition hot, but the remedies differ.
	if len(stuck) == 0 && found && limit.Code != "hot_key" {
		findings = hotPartition(w.now())
	}
	if found {
		findings = append(findings, limit)
	}
	return findings
}

func limitingFactor(w window) (Finding, bool) {
	const moreApp = "Give the app or what it waits for more workers or CPU, or add pods. Raising concurrency.max will not help."
	now := w.now()
	slotsTaken := w.mostly(func(s *sample) bool { return s.Ready > 0 && 10*s.InFlight >= 9*s.Limit })
	latency := "no answer in the last few seconds"
	if p50 := w.rates().P50; p50 > 0 {
		latency = "an answer takes about " + render.Duration(p50)
	}
	switch {
	case w.mostly(func(s *sample) bool { return s.RateLimited }):
		return Finding{"rate_limit", fmt.Sprintf("rate_limit holds delivery to about %.0f records a second, and the lag is not going away.", w.rates().Finished),
			"Raise rate_limit if the app can take more.", ""}, true
	case slotsTaken && queuesInApp(w):
		return Finding{"app_saturated", fmt.Sprintf("The app is saturated: with %s at once %s, where it has answered in under %s.",
			render.Count(now.InFlight), latency, render.Duration(dispatcher.LatencyBounds[now.best])), moreApp, ""}, true
	case slotsTaken && now.Limit >= now.Max:
		return Finding{"concurrency_limit", fmt.Sprintf("All %s slots of concurrency.max are taken while %s could go; %s.", render.Count(now.Max), render.Plural(now.Ready, "more record"), latency),
			"Raise concurrency.max if the app has room. If it has none, add pods, or send it batches.", ""}, true
	case slotsTaken && now.Limit < 2*w[0].Limit:
		return Finding{"app_saturated", fmt.Sprintf("The app is saturated: it can take no more than %s at once, of the %s allowed; %s.",
			render.Count(now.Limit), render.Count(now.Max), latency), moreApp, ""}, true
	case !slotsTaken && w.mostly(func(s *sample) bool { return queued(s) > max(s.InFlight, s.Ready) }):
		return orderFinding(now), true
	}
	return Finding{}, false
}

// queuesInApp reports whether even the app's fastest answers have become several times slower than it
// can be, which is how a queue inside it looks from here. A batch is slower just for being larger.
func queuesInApp(w window) bool {
	// With two whole buckets between them, one latency is at least four times the other.
	const bucketsSlower = 3
	now := w.now()
	fastest := lowestBucket(now.latencySince(&w[0]))
	return now.Mode != config.ModeBatch && fastest != noBucket && fastest >= now.best+bucketsSlower
}

// queued counts the records that wait behind their key for no other reason than their number.
func queued(s *sample) int {
	n := s.Waiting
	for _, t := range holdingUp(&s.Subscription, promptly) {
		n -= t.Behind
	}
	return n
}

// orderFinding explains why slots are free while records wait.
func orderFinding(s *sample) Finding {
	if s.Ordering == config.OrderPartition {
		return Finding{"few_lanes", fmt.Sprintf("ordering: partition takes each partition's records in turn, so %s wait while slots are free.", render.Plural(s.Waiting, "record")),
			"Use ordering: key if only each key needs order, or batch mode.", ""}
	}
	const remedy = "Pods and partitions will not help. Send each key's records in batches (batch.key_runs), skip stale ones (keep_latest), or order by something finer (ordering_key)."
	for _, k := range s.HotKeys {
		heldUp := slices.ContainsFunc(holdingUp(&s.Subscription, promptly), func(t dispatcher.Trouble) bool {
			return t.Topic == k.Topic && t.Partition == k.Partition && bytes.Equal(t.Key, k.Key)
		})
		if !heldUp && 4*k.Waiting >= queued(s) {
			return Finding{"hot_key", fmt.Sprintf("Key %s on %s is hot: %s wait behind it, because a key's records go in turn.",
				render.Key(k.Key), label(k.Topic, k.Partition), render.Plural(k.Waiting, "record")), remedy, ""}
		}
	}
	return Finding{"few_lanes", fmt.Sprintf("Too few keys are active: %s wait behind their keys, and only %s of %s slots are in use.",
		render.Plural(s.Waiting, "record"), render.Count(s.InFlight), render.Count(s.Max)), remedy, ""}
}

func hotPartition(s *sample) []Finding {
	active := slices.DeleteFunc(slices.Clone(s.Partitions), func(p Partition) bool { return p.Paused })
	if len(active) < 2 {
		return nil
	}
	slices.SortFunc(active, func(a, b Partition) int { return cmp.Compare(b.Lag, a.Lag) })
	top, total := active[0], activeLag(s)
	if top.Lag < 4*active[1].Lag || 2*top.Lag < total {
		return nil
	}
	return []Finding{{"hot_partition", fmt.Sprintf("Partition %s is hot: it has %d%% of this member's lag of %s.", label(top.Topic, top.Partition), 100*top.Lag/total, render.Count(total)),
		"One member owns a partition, so pods will not help. Raise this member's concurrency, or make the producer spread its records.",
		s.groupCommand("lag")}}
}
