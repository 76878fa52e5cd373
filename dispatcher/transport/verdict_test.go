package transport_test

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pushka-sidecar/pushka/dispatcher"
	"github.com/pushka-sidecar/pushka/internal/config"
	pushkav1 "github.com/pushka-sidecar/pushka/proto/pushka/v1"
	"github.com/pushka-sidecar/pushka/test/testkafka"
)

// reply is an HTTP answer, with headers given as names and values in turn.
func reply(code int, body string, headers ...string) answer {
	return answer{http: func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}}
}

// raw is an HTTP answer that writes these bytes and hangs up.
func raw(data string) answer {
	return answer{http: func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, data)
			_ = conn.Close()
		}
	}}
}

// gives requires that this answer leads to a verdict of this kind.
func (a *app) gives(with answer, kind dispatcher.Kind, words ...string) dispatcher.Verdict {
	a.t.Helper()
	a.always(with)
	got := a.send(plain())
	a.want(got, kind, words...)
	return got
}

func TestAnAppCanAckRetryRejectAndAskForTime(t *testing.T) {
	inWays(t, "", func(t *testing.T, a *app) {
		wait := durationpb.New(7 * time.Second)
		a.gives(answer{}, dispatcher.Ack)
		a.gives(answer{failure: &pushkav1.Failure{Reason: "deadlock"}}, dispatcher.Retry, "deadlock")
		a.gives(answer{failure: &pushkav1.Failure{Reason: "no such account", Permanent: true}}, dispatcher.Permanent, "no such account")
		a.gives(answer{failure: &pushkav1.Failure{Permanent: true, RetryAfter: wait}}, dispatcher.Permanent)
		if got := a.gives(answer{failure: &pushkav1.Failure{RetryAfter: wait}}, dispatcher.Busy); got.RetryAfter != wait.AsDuration() {
			t.Errorf("the wait is %v, want 7s", got.RetryAfter)
		}
		if calls := a.callCount(); calls != 5 {
			t.Errorf("the app had %d calls for 5 sent", calls)
		}
	})
}

func TestALongReasonIsCutBetweenCharacters(t *testing.T) {
	inWays(t, "", func(_ *testing.T, a *app) {
		a.gives(answer{failure: &pushkav1.Failure{Reason: strings.Repeat("語", 40_000)}}, dispatcher.Retry, strings.Repeat("語", 300))
	})
}

func TestEveryGRPCCodeHasItsVerdict(t *testing.T) {
	listed := map[codes.Code]dispatcher.Kind{
		codes.InvalidArgument: dispatcher.Reject, codes.Unavailable: dispatcher.Busy, codes.ResourceExhausted: dispatcher.Busy,
		codes.Unimplemented: dispatcher.Misrouted, codes.Unauthenticated: dispatcher.Misrouted, codes.PermissionDenied: dispatcher.Misrouted,
	}
	inWays(t, "grpc", func(_ *testing.T, a *app) {
		for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
			kind, ok := listed[code]
			if !ok {
				kind = dispatcher.Retry
			}
			if a.mode == config.ModeStream && (kind == dispatcher.Retry || kind == dispatcher.Reject) {
				kind = dispatcher.Broken
			}
			a.gives(answer{code: code, words: "the app's words"}, kind, "the app's words")
			a.gives(answer{code: code, words: "the app's words", late: true}, kind, "the app's words")
		}
		a.gives(answer{code: codes.Unimplemented}, dispatcher.Misrouted, "UNIMPLEMENTED", a.address, "target.mode: "+a.mode)
		// An app that passes on its own gRPC client's error is busy; our connection is fine.
		a.gives(answer{code: codes.Unavailable, words: "error reading from server: EOF"}, dispatcher.Busy)
	})
}

func TestEveryHTTPStatusHasItsVerdict(t *testing.T) {
	table := map[dispatcher.Kind][]int{
		dispatcher.Ack:       {200, 201, 202, 204},
		dispatcher.Retry:     {408, 409, 500, 501, 502, 504, 599},
		dispatcher.Reject:    {400, 422},
		dispatcher.Oversize:  {413},
		dispatcher.Busy:      {429, 503},
		dispatcher.Misrouted: {301, 302, 303, 304, 307, 308, 401, 403, 404, 405, 410, 415, 431, 600},
	}
	inWays(t, "http", func(_ *testing.T, a *app) {
		for kind, statuses := range table {
			for _, status := range statuses {
				if kind == dispatcher.Ack {
					a.gives(reply(status, "OK", "Pushka-Permanent", "true"), kind)
					continue
				}
				a.gives(reply(status, "bad \xff", "Location", "/healthz"), kind, strconv.Itoa(status))
				a.gives(reply(status, "", "Pushka-Permanent", "True"), dispatcher.Permanent)
			}
		}
		a.gives(reply(404, "/records?key=in-the-query"+strings.Repeat(" page", 1000)), dispatcher.Misrouted, "404", "takes a POST at", a.address)
	})
}

func TestA415ForATombstoneNamesTheTombstone(t *testing.T) {
	inWays(t, "http/single/tcp", func(_ *testing.T, a *app) {
		a.gives(reply(415, ""), dispatcher.Misrouted, "target.content_type")
		a.want(a.send(withValue(nil)), dispatcher.Misrouted, "Pushka-Tombstone", "tombstones: skip")
	})
}

func TestAnErrorPageIsQuotedWithoutItsMarkup(t *testing.T) {
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		for body, want := range map[string]string{
			"<!DOCTYPE html>\n<title>Error</title><style>p{}</style>\n<pre>No &#39;id&#39;<br>at f</pre>": ": No 'id' at f",
			"<html><style>cut short": "",
			"<nil> is not < 3":       ": <nil> is not < 3",
		} {
			if got := a.gives(reply(500, body), dispatcher.Retry).Reason; got != "HTTP 500 Internal Server Error"+want {
				t.Errorf("%q is quoted as %q", body, got)
			}
		}
	})
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	inWays(t, "http/single/tcp", func(t *testing.T, a *app) {
		const day = 24 * time.Hour
		for value, want := range map[string]time.Duration{
			"86400": day, time.Now().Add(day).UTC().Format(http.TimeFormat): day, "1e99": 365 * day,
			"-5": 0, "NaN": 0, "soon": 0, "Mon, 02 Jan 2006 15:04:05 GMT": 0,
		} {
			if got := a.gives(reply(429, "", "Retry-After", value), dispatcher.Busy).RetryAfter; got.Round(time.Hour) != want || got < 0 {
				t.Errorf("Retry-After: %s is %v, want %v", value, got, want)
			}
		}
	})
}

func TestAnAnswerThatSaysNothingIsMisrouted(t *testing.T) {
	inWays(t, "grpc", func(t *testing.T, a *app) {
		a.gives(answer{garbage: true}, dispatcher.Misrouted, "handler.proto")
		if a.mode != config.ModeStream {
			a.gives(answer{only: []uint64{}}, dispatcher.Misrouted)
			return
		}
		a.always(answer{only: []uint64{0}})
		testkafka.Eventually(t, func() error {
			if got := a.timeOut(plain()); got.Kind != dispatcher.Misrouted || !strings.Contains(got.Reason, "keepCase") {
				return fmt.Errorf("the verdict is %+v", got)
			}
			return nil
		})
	})
}

func TestOddHTTPAnswers(t *testing.T) {
	inWays(t, "http", func(_ *testing.T, a *app) {
		a.gives(raw("HTTP/1.0 200 OK\r\n\r\ndone"), dispatcher.Ack)
		a.gives(raw("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"), dispatcher.Ack)
		a.gives(raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut"), dispatcher.Broken)
		a.gives(raw("HTTP/1.1 200 OK\r\nContent-Le"), dispatcher.Broken)
		a.gives(raw("HTTP/1.1 500 Oops\r\nContent-Length: 9\r\n\r\ncut"), dispatcher.Retry, "cut")
		a.gives(raw("\x00\x00\x00\x04\x00\x00\x00\x00\x00"), dispatcher.Misrouted, "gRPC or TLS")
		a.gives(raw("HTTP/1.1 fine\r\n\r\n"), dispatcher.Misrouted)
		a.gives(reply(200, "", "Large", strings.Repeat("x", 20_000)), dispatcher.Misrouted, "16 KiB")
	})
}

func TestAnEndlessBodyIsStillAnAck(t *testing.T) {
	inWays(t, "http/single", func(_ *testing.T, a *app) {
		a.gives(answer{http: func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		}}, dispatcher.Ack)
		a.gives(answer{}, dispatcher.Ack)
	})
}

func TestARequestOverTheAppsLimitIsOversize(t *testing.T) {
	inWays(t, "", func(_ *testing.T, a *app) {
		a.deliver(plain())
		a.want(a.send(withValue(make([]byte, maxRequest+1))), dispatcher.Oversize, "bytes: raise the app's")
		a.deliver(withValue(make([]byte, 1<<20)))
	})
}

func TestABatchAcksOnlyWhatItsAnswerLists(t *testing.T) {
	inWays(t, "batch", func(t *testing.T, a *app) {
		a.always(answer{only: []uint64{2, 99}})
		got := a.sendAll(t.Context(), testkafka.Patience, plain(), plain())
		a.want(got[0], dispatcher.Retry, "left out of the answer")
		a.want(got[1], dispatcher.Ack)
		a.want(a.send(plain()), dispatcher.Misrouted, "names none", "delivery_id")
	})
}

func TestHowABatchsJSONAnswerIsRead(t *testing.T) {
	table := map[dispatcher.Kind][]string{
		dispatcher.Ack: {
			``, "\n", `OK`, `<p>done</p>`, `{"acked":[ID]}`, `{"acked":["ID"],"failed":null,"took":3}`, "\uFEFF {\"acked\":[ID.0]}",
		},
		dispatcher.Retry: {
			`{"acked":[ID],"failed":[{"delivery_id":"ID"}]}`, `{"failed":[{"delivery_id":ID,"retry_after_ms":0,"permanent":null}]}`,
		},
		dispatcher.Busy: {`{"failed":[{"delivery_id":ID,"retry_after_ms":0.5}]}`},
		dispatcher.Misrouted: {
			`{}`, `null`, `true`, `"ok"`, `[ID]`, `{"status":"ok"}`, `{"acked":ID}`, `{"acked":[ID`, `{"acked":[ID.5]}`,
			`{"acked":[ID],"failed":[ID]}`, `{"acked":[ID],"failed":[{"deliveryId":ID}]}`, `{"acked":[ID],"failed":{}}`,
			`{"failed":[{"delivery_id":ID,"permanent":"yes"}]}`, `{"failed":[{"delivery_id":ID,"retry_after_ms":"1s"}]}`,
			`{"acked":[ID],"pad":"` + strings.Repeat("x", 16<<20) + `"}`, strings.Repeat("[", 1<<20),
		},
	}
	inWays(t, "http/batch/tcp", func(t *testing.T, a *app) {
		for kind, bodies := range table {
			for _, body := range bodies {
				a.always(reply(200, strings.ReplaceAll(body, "ID", strconv.FormatUint(a.lastID.Load()+1, 10)), "Content-Type", "text/html"))
				if got := a.send(plain()); got.Kind != kind {
					t.Errorf("%.80q gives %+v, want %v", body, got, kind)
				}
			}
		}
		a.gives(reply(200, "", "Content-Type", "application/json"), dispatcher.Ack)
		a.gives(reply(200, "oops", "Content-Type", "application/json"), dispatcher.Misrouted)
		a.gives(reply(200, "\x1f\x8b", "Content-Encoding", "gzip"), dispatcher.Misrouted, "compressed")
	})
}
