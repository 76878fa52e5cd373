package membership

import (
	"errors"
	"hash/fnv"
	"slices"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
	"github.com/pushka-sidecar/pushka/internal/record"
)

const (
	commitEvery = 200 * time.Millisecond
	// A last commit that has failed is tried again sooner.
	lastCommitPause = 50 * time.Millisecond
)

// committer keeps one commit in flight at most, so that none overtakes another.
type committer struct {
	dueAt time.Time
	// limit is the most characters of metadata that the broker is taken to accept.
	limit int
	// id is the latest commit's. sent is its content while it is in flight, and err its outcome afterwards.
	id   int
	sent map[*assignment]*sentCommit
	err  error
}

type sentCommit struct {
	part    *Partition
	version uint64
	commit  kafkaclient.Commit
	unused  []uint64
	outside *outside
	// entriesAt is the tracker's version, plus one, if the commit has the entries or points at them.
	entriesAt uint64
}

func (c *committer) failure() error {
	if c.sent != nil || c.err == nil {
		return errors.New("Kafka has not answered") //nolint:staticcheck // It is a name.
	}
	return c.err
}

// commit sends every partition that has changed. What fails stays changed, for the next round.
func (m *Machine) commit(now time.Time) {
	c := &m.commits
	if c.sent != nil || now.Before(c.dueAt) {
		return
	}
	c.dueAt = now.Add(commitEvery)
	sent, commits := map[*assignment]*sentCommit{}, map[record.TopicPartition]kafkaclient.Commit{}
	for name, a := range m.owned {
		if a.goal == drop || !a.part.changed() {
			continue
		}
		position, version := a.part.position(c.limit)
		commits[name] = position.Commit(c.limit)
		sent[a] = &sentCommit{part: a.part, version: version, commit: commits[name], unused: a.unused, outside: a.part.outside}
		if position.StoresEntries(c.limit) {
			sent[a].entriesAt = version - a.part.recommits
		}
		a.ours.add(commits[name])
		m.noteNamed(a, commits[name])
	}
	if len(sent) > 0 {
		c.id, c.sent = c.id+1, sent
		m.host.Commit(c.id, commits)
	}
}

// Committed gives the outcome of a Host's Commit. After an error, some of its partitions may have been stored.
func (m *Machine) Committed(now time.Time, id int, err error) {
	c := &m.commits
	if id != c.id || c.sent == nil {
		return
	}
	sent := c.sent
	c.sent, c.err = nil, err
	last := filter(m.draining, func(a *assignment) bool { return a.drained && a.goal == handOver })
	switch {
	case err == nil:
		for a, s := range sent {
			s.part.committed = s.version
			s.part.storedEntries(s.entriesAt)
			if s.part.outside == s.outside {
				s.part.outside = s.outside.confirmed()
			}
			clear(a.ours)
			a.ours.add(s.commit)
		}
		m.discardUnused(sent)
	case kafkaclient.CommitTooLarge(err) && c.limit > 0:
		c.limit, c.dueAt = c.limit/2, now
		m.log.Warn("the broker refused the commit's metadata as too large; with less, a new owner may repeat more", "characters", c.limit)
	case Evicted(err):
		for _, a := range last {
			a.deadline = now
		}
	case len(last) > 0:
		c.dueAt = now.Add(lastCommitPause)
	}
	m.Tick(now)
}

// Evicted reports whether a commit failed because the group no longer counts us as a member.
func Evicted(err error) bool {
	return kafkaclient.IsFatal(err) || slices.Contains([]kafka.ErrorCode{
		kafka.ErrUnknownMemberID, kafka.ErrFencedMemberEpoch, kafka.ErrAssignmentLost,
	}, kafkaclient.Code(err))
}

// commitSet knows commits by their offset and a hash of their metadata.
type commitSet map[commitKey]bool

type commitKey struct {
	offset   int64
	metadata uint64
}

func keyOf(c kafkaclient.Commit) commitKey {
	hash := fnv.New64a()
	hash.Write([]byte(c.Metadata))
	return commitKey{c.Offset, hash.Sum64()}
}

func (s commitSet) add(c kafkaclient.Commit)      { s[keyOf(c)] = true }
func (s commitSet) has(c kafkaclient.Commit) bool { return s[keyOf(c)] }
