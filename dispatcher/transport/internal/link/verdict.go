package link

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/render"
)

// CredentialsFix is the advice for an app that does not let the sidecar in.
const CredentialsFix = "check target.token, target.headers and target.tls against what the app expects"

// Timeout is the verdict on a call that was not answered in time.
var Timeout = dispatcher.Verdict{Kind: dispatcher.Timeout, Reason: "no answer within target.timeout"}

// Reason makes words fit for logs and dead letters: free of our secrets, valid UTF-8, and short
// enough for fix, if there is one, to follow them.
func (l *Link) Reason(words, fix string) string {
	if fix != "" {
		fix = "; " + render.CutBytes(fix, render.MaxReason/2)
	}
	return render.CutBytes(strings.TrimSpace(l.Credentials().hider.Replace(words)), render.MaxReason-len(fix)) + fix
}

// Verdict returns a verdict whose reason is words.
func (l *Link) Verdict(kind dispatcher.Kind, words string) dispatcher.Verdict {
	return dispatcher.Verdict{Kind: kind, Reason: l.Reason(words, "")}
}

// Misrouted returns the verdict on an answer that suggests a mistake in the set-up.
func (l *Link) Misrouted(words, fix string) dispatcher.Verdict {
	return dispatcher.Verdict{Kind: dispatcher.Misrouted, Reason: l.Reason(words, fix)}
}

// Oversize returns the verdict on a request of size bytes that was too large for the app's limit.
func (l *Link) Oversize(words string, size int, limit string) dispatcher.Verdict {
	fix := fmt.Sprintf("the request had %d bytes: raise %s", size, limit)
	return dispatcher.Verdict{Kind: dispatcher.Oversize, Reason: l.Reason(words, fix)}
}

// Failure returns the verdict on a record that the app said it did not process.
func (l *Link) Failure(reason string, permanent, busy bool, retryAfter time.Duration) dispatcher.Verdict {
	v := l.Verdict(dispatcher.Retry, cmp.Or(reason, "the app gave no reason"))
	switch {
	case permanent:
		v.Kind = dispatcher.Permanent
	case busy:
		v.Kind, v.RetryAfter = dispatcher.Busy, max(retryAfter, 0)
	}
	return v
}

// BatchReply returns the reply to a batch whose answer listed acked and failed. An answer that names
// none of the batch is misrouted, with the given fix.
func (l *Link) BatchReply(req *dispatcher.Request, acked []uint64, failed []dispatcher.Failure, fix string) dispatcher.Reply {
	first, count := req.Deliveries[0].ID, uint64(len(req.Deliveries))
	named := false
	for i := 0; i < len(acked) && !named; i++ {
		named = acked[i]-first < count
	}
	for i := 0; i < len(failed) && !named; i++ {
		named = failed[i].ID-first < count
	}
	if !named {
		return dispatcher.Reply{Rest: l.Misrouted("the answer names none of the batch's records", fix)}
	}
	leftOut := dispatcher.Verdict{Kind: dispatcher.Retry, Reason: "left out of the answer"}
	return dispatcher.Reply{Acked: acked, Failed: failed, Rest: leftOut}
}
