package producer

import (
	"context"
	"slices"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/pushka-sidecar/pushka/internal/kafka/kafkaclient"
)

// SendOnMerit is Send for a caller that takes a refusal as final. A broker refuses a whole batch for its size or for
// one invalid record, and calls that overlap share batches. So refused records get a second try apart from all others.
func (p *Producer) SendOnMerit(ctx context.Context, records []Record) ([]Result, error) {
	results, err := p.Send(ctx, records)
	if err != nil || !slices.ContainsFunc(results, Result.refusedInBatch) {
		return results, err
	}
	select {
	case p.apartInUse <- struct{}{}:
		defer func() { <-p.apartInUse }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	failed, followers := secondTries(records, results)
	if err := p.resendApart(ctx, records, results, failed); err != nil {
		return nil, err
	}
	if _, stillFailed := Failures(results); stillFailed > 0 || len(followers) == 0 {
		return results, nil
	}
	return results, p.resendApart(ctx, records, results, followers)
}

func (r Result) refusedInBatch() bool {
	switch kafkaclient.Code(r.Err) {
	case kafka.ErrInvalidRecord, kafka.ErrInvalidDifferentRecord, kafka.ErrInvalidTimestamp,
		kafka.ErrMsgSizeTooLarge, kafka.ErrRecordListTooLarge:
		return true
	default:
		return false
	}
}

// secondTries returns the indexes of the records that failed, and of those that must follow them for a key to
// end in order, because a record of that key was written after one that failed.
func secondTries(records []Record, results []Result) (failed, followers []int) {
	behind, overtaken := map[string]bool{}, map[string]bool{}
	for i, result := range results {
		key := string(records[i].Key)
		if result.Err != nil {
			failed = append(failed, i)
		}
		switch {
		case records[i].Key == nil:
		case overtaken[key], behind[key] && result.Err == nil:
			overtaken[key], followers = true, append(followers, i)
		case result.Err != nil:
			behind[key] = true
		}
	}
	return failed, followers
}

// resendApart sends the records with these indexes again, and replaces their results.
func (p *Producer) resendApart(ctx context.Context, records []Record, results []Result, indexes []int) error {
	again := make([]Record, len(indexes))
	for i, index := range indexes {
		again[i] = records[index]
	}
	pending, err := p.start(p.apart, again)
	if err != nil {
		return err
	}
	second, err := pending.Wait(ctx)
	for i, result := range second {
		results[indexes[i]] = result
	}
	return err
}
