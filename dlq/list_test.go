package dlq

import (
	"fmt"
	"strings"
	"testing"
)

func TestReasonsThatDifferByAnIDCountTogether(t *testing.T) {
	for reason, want := range map[string]string{
		"HTTP 500: order 12345 has no card":               "HTTP 500: order # has no card",
		"user 7f3a9c1e-0b2d-4c5e-8f6a-1b2c3d4e5f60, Zoë…": "user #, Zoë…",
		"\xff" + strings.Repeat("long ", 200):             ("\xff" + strings.Repeat("long ", 200))[:reasonLength-1] + "…",
	} {
		if got := withoutIDs(reason); strings.ToValidUTF8(got, "\uFFFD") != strings.ToValidUTF8(want, "\uFFFD") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSummaryIsBoundedAndLosesNoCount(t *testing.T) {
	var s Summary
	for i := range 3 * maxReasons {
		s.Add(&Entry{Reason: fmt.Sprintf("%d %d", i/100, i%100), State: []State{Redriven, Pending, Discarded}[i%3]})
	}
	reasons := s.Reasons()
	if len(reasons) != maxReasons+1 || reasons[0].Total() != 2*maxReasons || s.Count != (Count{maxReasons, maxReasons, maxReasons}) {
		t.Errorf("%d reasons, the first %+v, in all %+v", len(reasons), reasons[0], s.Count)
	}
}
