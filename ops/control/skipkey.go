package control

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/pushka-sidecar/pushka/internal/record"
)

const skipKeyPath = "/v1/skip-key"

// SkipKey asks that a key's waiting records be dead-lettered now, or given up.
type SkipKey struct {
	// Subscription and In may be left out if the key waits in only one place.
	Subscription string                `json:"subscription,omitempty"`
	In           record.TopicPartition `json:"in,omitzero"`
	Key          []byte                `json:"key_base64"`
	Discard      bool                  `json:"discard,omitempty"`
}

// SkippedKey is the answer to a SkipKey.
type SkippedKey struct {
	record.TopicPartition
	Records int64 `json:"records"`
}

func (a *api) skipKey(w http.ResponseWriter, r *http.Request) {
	var skip SkipKey
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&skip)
	if err == nil && skip.Key == nil {
		err = errors.New("the key is missing")
	}
	if err != nil {
		say(w, http.StatusBadRequest, `send {"key_base64"} as JSON: `+err.Error())
		return
	}
	tp, records, err := a.sidecar.SkipKey(r.Context(), skip.Subscription, skip.In, skip.Key, skip.Discard)
	if err != nil {
		say(w, http.StatusConflict, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(SkippedKey{tp, records}) // the caller may have gone
}

// SkipKey returns once the sidecar has dealt with all of the key's records.
func (c *Client) SkipKey(ctx context.Context, skip SkipKey) (skipped SkippedKey, err error) {
	body, err := json.Marshal(skip)
	if err != nil {
		return skipped, err
	}
	answer, err := c.call(ctx, http.MethodPost, skipKeyPath, body)
	if err == nil && (json.Unmarshal(answer, &skipped) != nil || skipped.Topic == "") {
		err = c.notASidecar("something that is not a count of records")
	}
	return skipped, err
}
