package group

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/grouplock"
	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/kafka/requests"
	"github.com/pushka-sidecar/pushka/internal/render"
	"github.com/pushka-sidecar/pushka/internal/sleep"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
	"github.com/pushka-sidecar/pushka/sidecar/start"
)

const (
	lookEvery = 200 * time.Millisecond
	// withdrawWithin bounds the last rounds, which run after the caller's patience has ended.
	withdrawWithin = 10 * time.Second
	// lateCommit is ample for a member that read a request just before its withdrawal to commit that it followed.
	lateCommit = time.Second
	// leastMetadata has room for a request's id, without which a commit cannot show that it has followed.
	leastMetadata = 64
)

// Apply carries out a plan, and returns nil once every partition's commit shows that it has followed.
// It first waits for any other command that is changing the group.
// It decides anew in each round whether to ask the members or to commit for them, so the group may
// start, stop or rebalance meanwhile. If timeout passes or ctx ends first, it withdraws what has not
// been followed. progress hears how many partitions have followed, whenever that changes.
func (g *Group) Apply(ctx context.Context, plan *Plan, timeout time.Duration, progress func(followed int)) error {
	a := &applier{Group: g, plan: plan, expires: time.Now().Add(timeout), ids: map[TP]int64{}, metadataLimit: offsets.DefaultLimit}
	waiting, cancel := context.WithDeadline(ctx, a.expires)
	defer cancel()
	var err error
	switch a.writer, err = requests.NewWriter(waiting, g.cluster, g.sub.Group, plan.Steps[0].Topic); {
	case err == nil:
		defer a.writer.Release()
	case errors.Is(err, requests.ErrForbidden):
		a.forbidden = err
	default:
		return fmt.Errorf("nothing was changed: %w", err)
	}
	var trouble error
	for reported := 0; waiting.Err() == nil && !hopeless(trouble); {
		if err := a.round(waiting, false); waiting.Err() == nil {
			trouble = err
		}
		if followed := len(plan.Steps) - len(a.open()); followed == len(plan.Steps) && trouble == nil {
			return a.confirm(ctx)
		} else if followed != reported {
			reported = followed
			progress(followed)
		}
		sleep.For(waiting, lookEvery)
	}
	return a.giveUp(ctx, trouble)
}

var errOverridden = errors.New("another command changed the group at the same moment; see pushka lag, and try again")

// confirm follows our own commits to a stopped group, which a command that may not take the lock can
// overwrite. It waits for any such commit to land, and fails if that has undone ours.
func (a *applier) confirm(ctx context.Context) error {
	if !a.committed {
		return nil
	}
	sleep.For(ctx, lateCommit)
	s, err := a.Snapshot(ctx)
	if err != nil {
		return fmt.Errorf("the change was committed, but could not be read back: %w", err)
	}
	starts := s.starts(a.plan.topics, nil)
	for i := range a.plan.Steps {
		step := &a.plan.Steps[i]
		if state := starts[step.TP].Stored.State; !step.shownBy(state) && (!s.Live() || state.Request != a.ids[step.TP]) {
			step.Followed, err = false, fmt.Errorf("%s: %w", step.TP, errOverridden)
		}
	}
	return err
}

// hopeless reports whether another round would meet the same error.
func hopeless(err error) bool {
	return refused(err) || errors.Is(err, grouplock.ErrLost) || errors.Is(err, errOverridden)
}

// refused reports whether Kafka will take none of our requests or commits.
func refused(err error) bool {
	code := kafkaclient.Code(err)
	return errors.Is(err, requests.ErrForbidden) || kafkaclient.CommitTooLarge(err) ||
		code == kafka.ErrGroupAuthorizationFailed || code == kafka.ErrTopicAuthorizationFailed
}

// applier is the state of one Apply.
type applier struct {
	*Group
	plan    *Plan
	expires time.Time
	// Without access to the companion group, writer is nil and forbidden says so. A stopped group can still be changed.
	writer    *requests.Writer
	forbidden error
	// ids has the id under which each partition was last asked, or committed for.
	ids map[TP]int64
	// metadataLimit is halved, as a member's is, until the broker takes the commits.
	metadataLimit int
	// committed says that we have committed for a stopped group.
	committed bool
}

// open returns the partitions that have not followed.
func (a *applier) open() (partitions []TP) {
	for _, step := range a.plan.Steps {
		if !step.Followed {
			partitions = append(partitions, step.TP)
		}
	}
	return partitions
}

// round looks at the group and takes each open partition one step further.
func (a *applier) round(ctx context.Context, withdraw bool) error {
	s, err := a.Snapshot(ctx)
	if err != nil {
		return err
	}
	standing, err := requests.Read(ctx, a.cluster, a.sub.Group, a.open())
	if err != nil && (s.Live() || !errors.Is(err, requests.ErrForbidden)) {
		return err
	}
	starts := s.starts(a.plan.topics, standing)
	asks, notes, commits := map[TP]requests.Request{}, map[TP]requests.Request{}, map[TP]kafkaclient.Commit{}
	for i := range a.plan.Steps {
		step := &a.plan.Steps[i]
		state := starts[step.TP].Stored.State
		id, last := a.ids[step.TP], standing[step.TP]
		// Only a command that takes no lock can have put a later request in the place of ours.
		later := id > 0 && state.Request > id
		switch followed := id > 0 && state.Request == id || later && step.shownBy(state); {
		case step.Followed:
		case later && !followed && !withdraw:
			return fmt.Errorf("%s: %w", step.TP, errOverridden)
		case followed || withdraw:
			// What stays behind asks for nothing new. Kafka's own reset tool wipes the id from the
			// commit, after which a pause must hold again and a seek must not be repeated.
			if step.Followed = followed; id > 0 && last.ID <= id {
				notes[step.TP] = requests.Request{ID: state.Request, Paused: state.Paused, Offset: state.Base}
			}
		case !s.Live():
			commits[step.TP] = a.commit(step, starts[step.TP])
		case last.ID <= state.Request:
			asks[step.TP] = a.request(step, state)
		default:
			// A request is pending: ours, or another command's, which is not ours to displace.
		}
	}
	// If a note cannot be written, the request that it would replace expires soon.
	_ = a.write(ctx, notes)
	if len(commits) == 0 {
		return a.write(ctx, asks)
	}
	if a.writer != nil {
		if err := a.writer.Check(ctx); err != nil {
			return err
		}
	}
	a.committed = true
	err = a.cluster.Commit(ctx, a.sub.Group, commits)
	switch {
	case !kafkaclient.CommitTooLarge(err):
		return err
	case a.metadataLimit <= leastMetadata:
		return fmt.Errorf("%w; raise the brokers' offset.metadata.max.bytes, or act on fewer partitions at once", err)
	}
	// The broker may have taken some partitions' commits, and those keep their marks.
	a.metadataLimit /= 2
	return a.round(ctx, withdraw)
}

func (a *applier) write(ctx context.Context, written map[TP]requests.Request) error {
	switch {
	case len(written) == 0:
		return nil
	case a.writer == nil:
		return a.forbidden
	}
	return a.writer.Write(ctx, written)
}

// request words a step for a partition in the given state. Asking again keeps the id for as long as
// that is the newest, so that a member which has seen the request cannot apply it twice.
func (a *applier) request(step *Step, state offsets.State) requests.Request {
	if a.ids[step.TP] <= state.Request {
		a.ids[step.TP] = max(time.Now().UnixMilli(), state.Request+1)
	}
	r := requests.Request{ID: a.ids[step.TP], Paused: step.Paused, Offset: step.From, Expires: a.expires}
	if step.To != nil {
		step.Paused = state.Paused
		r.Seek, r.Offset, r.Paused = true, *step.To, state.Paused
	}
	return r
}

// commit does for a stopped group what a member would: it follows the pending request, then ours.
func (a *applier) commit(step *Step, from start.Start) kafkaclient.Commit {
	position := from.Stored
	if !from.HasCommit() {
		position.Base = step.From
	}
	if from.Request.ID != a.ids[step.TP] {
		position = position.Follow(from.Request)
	}
	return position.Follow(a.request(step, position.State)).Commit(a.metadataLimit)
}

// giveUp withdraws the open requests and says how things were left.
func (a *applier) giveUp(ctx context.Context, trouble error) error {
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawWithin)
	defer cancel()
	withdrawErr := a.round(last, true)
	if len(a.open()) > 0 && len(a.ids) > 0 && !refused(trouble) && sleep.For(last, lateCommit) {
		// One withdrawal that went through is enough.
		if err := a.round(last, true); err == nil {
			withdrawErr = nil
		}
	}
	open := a.open()
	switch {
	case len(open) == 0:
		return nil
	case refused(trouble) && len(open) == len(a.plan.Steps):
		return fmt.Errorf("nothing was changed: %w", trouble)
	case ctx.Err() != nil:
		trouble = errors.New("interrupted")
	case trouble == nil:
		trouble = fmt.Errorf("the time ran out. See whether pushka lag shows an owner, and whether the sidecars may Describe group %q; a member first waits for its calls in flight, so a slow app needs a longer --timeout", requests.Companion(a.sub.Group))
	}
	fate := "The request to them is withdrawn"
	if withdrawErr != nil {
		fate = "The request to them could not be withdrawn, but is void from " + a.expires.UTC().Format(time.RFC3339)
	}
	labels := make([]string, len(open))
	for i, tp := range open {
		labels[i] = tp.String()
	}
	return fmt.Errorf("%d of %s did not follow (%s): %w. %s",
		len(open), render.Plural(len(a.plan.Steps), "partition"), render.Cut(strings.Join(labels, ", "), 300), trouble, fate)
}
