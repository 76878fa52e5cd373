package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher/holds"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// HeldKey is a key that waits behind a dead letter, with its key and reason as inert text.
type HeldKey struct {
	holds.Key
	KeyText string `json:"key_text"`
	// For is how long it has been held, and Next says what it waits for.
	For  time.Duration `json:"for_ns"`
	Next string        `json:"next"`
}

func heldKeys(s *Subscription, now time.Time) []HeldKey {
	keys := make([]HeldKey, len(s.Held.Oldest))
	for i, k := range s.Held.Oldest {
		k.Reason = reason(k.Reason)
		keys[i] = HeldKey{Key: k, KeyText: render.Key(k.Key), For: max(now.Sub(k.Since), 0)}
		switch wait := k.RetryAt.Sub(now); {
		case k.Releasing:
			keys[i].Next = "being released"
		case k.NeedsOperator():
			keys[i].Next = "redrive or discard"
		case wait < time.Second:
			keys[i].Next = "a try now"
		default:
			keys[i].Next = "a try in " + render.Duration(wait.Round(time.Second))
		}
	}
	return keys
}

func (k *HeldKey) record() string { return fmt.Sprintf("%s/%d", label(k.Topic, k.Partition), k.Offset) }

// heldFindings must never be left out: a held key shows no lag.
func heldFindings(s *Subscription, now time.Time) (findings []Finding) {
	if keys := heldKeys(s, now); len(keys) > 0 {
		findings = append(findings, heldFinding(s, keys))
	}
	if n := s.Held.InSource; n > 0 {
		f := Finding{
			Code:    "held_in_source",
			Problem: fmt.Sprintf("%s cannot become a dead letter, and the records behind wait in the source topic", render.Plural(n, "failed record")),
			Remedy:  "Fix what they fail on before the topic's retention reaches them, or pass over them with pushka skip.",
		}
		if s.Held.Refusal != "" {
			f.Problem += ": " + render.Text(s.Held.Refusal)
		}
		f.Problem += "."
		findings = append(findings, f)
	}
	return findings
}

// heldFinding describes the key that most needs a look: one that cannot heal by itself, or else the oldest that still fails.
func heldFinding(s *Subscription, keys []HeldKey) Finding {
	i := slices.IndexFunc(keys, func(k HeldKey) bool { return k.NeedsOperator() })
	if i < 0 {
		i = max(slices.IndexFunc(keys, func(k HeldKey) bool { return !k.Releasing }), 0)
	}
	k := &keys[i]
	f := Finding{
		Code: "held_key",
		Problem: fmt.Sprintf("Key %s has been held for %s, with %s in the dead-letter topic",
			k.KeyText, render.Duration(k.For.Round(time.Second)), render.Plural(k.Letters, "record")),
		Command: s.groupCommand("dlq redrive") + " " + render.Shell(k.record()),
	}
	const discard = " With discard in place of redrive, that record is given up and the rest go on."
	switch {
	case k.Releasing:
		f.Problem += ", which are being delivered."
		f.Remedy, f.Command = "Wait: the key goes live when they are through.", ""
	case k.NeedsOperator():
		f.Remedy = "Nothing is tried by itself. Fix what it fails on, then redrive it." + discard
	default:
		f.Remedy = fmt.Sprintf("Fix what it fails on, and the key heals by itself (%s). A redrive tries it at once.", k.Next) + discard
	}
	if !k.Releasing {
		f.Problem += fmt.Sprintf(". The first, %s, is %s: %s", k.record(), k.Cause, k.Reason)
	}
	if held := s.Held; held.Keys > 1 {
		f.Problem += fmt.Sprintf(" (In all %s are held, %s of them until an operator decides.)", render.Plural(held.Keys, "key"), render.Count(held.ForOperator))
	}
	return f
}

func (v *View) heldKeys() string {
	var rows [][]any
	for _, k := range v.HeldKeys {
		rows = append(rows, []any{k.KeyText, k.record(), k.Letters, render.Duration(k.For.Round(time.Second)), k.Next, k.Cause, k.Reason})
	}
	return table(rows, "HELD KEY", "FIRST RECORD", "LETTERS", "FOR", "NEXT", "CAUSE", "REASON")
}
