// Package requests carries an operator's seeks and pauses to every member of a group, through Kafka
// alone. A request is the metadata of a commit to the companion group GROUP.pushka, whose only member
// is the command that is writing to it.
package requests

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// ErrForbidden means that this user has no access to the companion group.
var ErrForbidden = errors.New("no permission for operator requests")

// Request is what an operator last asked of one partition.
type Request struct {
	// ID rises with each request. A member applies a request once, and commits its ID.
	ID     int64
	Paused bool
	// Seek asks the member to go on from Offset.
	Seek   bool
	Offset int64
	// Expires is when the command that waits for this request gives up. The request is void from then
	// on, even if that command was killed. It is zero once the request has been followed.
	Expires time.Time
}

// Companion names the group that holds a group's requests.
func Companion(group string) string { return group + ".pushka" }

// Read returns the requests that stand for the given partitions.
func Read(ctx context.Context, c *kafkaclient.Cluster, group string, partitions []record.TopicPartition) (map[record.TopicPartition]Request, error) {
	requests := map[record.TopicPartition]Request{}
	if len(partitions) == 0 {
		return requests, nil
	}
	commits, err := c.Committed(ctx, Companion(group), partitions)
	if err != nil {
		return nil, explain(err, group)
	}
	now := time.Now()
	for tp, commit := range commits {
		if r, ok := decode(commit); ok && (r.Expires.IsZero() || now.Before(r.Expires)) {
			requests[tp] = r
		}
	}
	return requests, nil
}

func explain(err error, group string) error {
	if kafkaclient.Code(err) == kafka.ErrGroupAuthorizationFailed || errors.Is(err, kafkaclient.ErrNotAllowed) {
		return fmt.Errorf("%w: grant Read on group %q to the operator, and Describe on it to the sidecars", ErrForbidden, Companion(group))
	}
	return err
}

// format is stored data: change it only by adding a version, and keep reading this one.
const format = "pushka-request1 id=%d paused=%t seek=%t expires=%d"

func encode(r Request) kafkaclient.Commit {
	var expires int64
	if !r.Expires.IsZero() {
		expires = r.Expires.UnixMilli()
	}
	return kafkaclient.Commit{Offset: r.Offset, Epoch: -1, Metadata: fmt.Sprintf(format, r.ID, r.Paused, r.Seek, expires)}
}

// maxID keeps ids within what a member's own commit metadata can hold.
const maxID = 1 << 60

// decode accepts only what encode writes.
func decode(commit kafkaclient.Commit) (Request, bool) {
	r := Request{Offset: commit.Offset}
	var expires int64
	if _, err := fmt.Sscanf(commit.Metadata, format, &r.ID, &r.Paused, &r.Seek, &expires); err != nil {
		return Request{}, false
	}
	if expires > 0 {
		r.Expires = time.UnixMilli(expires)
	}
	return r, r.ID > 0 && r.ID < maxID && r.Offset >= 0 && encode(r).Metadata == commit.Metadata
}
