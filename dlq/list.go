package dlq

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/pushka-sidecar/pushka/internal/record"
	"github.com/pushka-sidecar/pushka/internal/render"
)

const (
	maxReasons = 1000
	// A reason is known by its beginning; what follows is mostly a stack trace.
	reasonLength = 160
	// leastID is the length from which a word with a digit is taken for an id. Status codes are shorter.
	leastID = 4
)

// Summary sums letters up by cause and reason, in bounded memory. Its zero value is empty.
type Summary struct {
	Count
	reasons map[reasonKey]*Reason
}

// Count is a number of letters.
type Count struct {
	Pending   int64 `json:"pending"`
	Redriven  int64 `json:"redriven"`
	Discarded int64 `json:"discarded"`
}

// Total is the letters in any state.
func (c Count) Total() int64 { return c.Pending + c.Redriven + c.Discarded }

func (c *Count) add(e *Entry) {
	switch e.State {
	case Redriven:
		c.Redriven++
	case Discarded:
		c.Discarded++
	default:
		c.Pending++
	}
}

// Reason is the letters that failed in one way.
type Reason struct {
	reasonKey
	Count
}

type reasonKey struct {
	Cause record.Cause `json:"cause"`
	// Text has # in place of each id.
	Text string `json:"reason"`
}

// Add counts a letter.
func (s *Summary) Add(e *Entry) {
	key := reasonKey{record.Cause(render.Cut(string(e.Cause), reasonLength)), withoutIDs(e.Reason)}
	if s.reasons[key] == nil && len(s.reasons) >= maxReasons {
		key = reasonKey{Text: "(other reasons)"}
	}
	if s.reasons == nil {
		s.reasons = map[reasonKey]*Reason{}
	}
	if s.reasons[key] == nil {
		s.reasons[key] = &Reason{reasonKey: key}
	}
	s.reasons[key].add(e)
	s.add(e)
}

// Reasons returns the commonest first.
func (s *Summary) Reasons() []*Reason {
	reasons := slices.AppendSeq([]*Reason{}, maps.Values(s.reasons))
	slices.SortFunc(reasons, func(a, b *Reason) int {
		return cmp.Or(cmp.Compare(b.Total(), a.Total()), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Text, b.Text))
	})
	return reasons
}

// withoutIDs makes reasons equal that differ only in which order or customer they name.
func withoutIDs(reason string) string {
	var out strings.Builder
	for reason != "" && out.Len() < 4*reasonLength {
		end := strings.IndexFunc(reason, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '-' && c != '_' })
		if end < 0 {
			end = len(reason)
		}
		word := reason[:max(end, 1)]
		if reason = reason[len(word):]; len(word) >= leastID && strings.ContainsAny(word, "0123456789") {
			word = "#"
		}
		out.WriteString(word)
	}
	return strings.Clone(render.Cut(out.String(), reasonLength))
}
