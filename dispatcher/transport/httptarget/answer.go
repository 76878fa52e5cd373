package httptarget

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pushka-sidecar/pushka/dispatcher"
)

// maxID is the largest delivery id: every number up to it is exact in JavaScript.
const maxID = 1 << 53

// parseAnswer reads the valid JSON that answered a batch of count records. It refuses the whole answer
// if a part makes no sense, for that part may have been meant to fail a record that is also acked.
func (t *batcher) parseAnswer(body string, count int) (acked []uint64, failed []dispatcher.Failure, err error) {
	root := gjson.Parse(body)
	if !root.IsObject() {
		return nil, nil, fmt.Errorf("%s is not an object", root.Raw)
	}
	acked = make([]uint64, 0, count)
	root.ForEach(func(name, list gjson.Result) bool {
		switch name.Str {
		case "acked":
			err = eachItem(name.Str, list, func(item gjson.Result) error {
				id, err := parseID(item)
				acked = append(acked, id)
				return err
			})
		case "failed":
			err = eachItem(name.Str, list, func(item gjson.Result) error {
				failure, err := t.parseFailure(item)
				failed = append(failed, failure)
				return err
			})
		}
		return err == nil
	})
	return acked, failed, err
}

// eachItem takes null for an empty list, which is how Go and Java write one that was never made.
func eachItem(name string, list gjson.Result, visit func(gjson.Result) error) (err error) {
	if list.Type == gjson.Null {
		return nil
	}
	if !list.IsArray() {
		return fmt.Errorf("%s is not a list", name)
	}
	list.ForEach(func(_, item gjson.Result) bool {
		err = visit(item)
		return err == nil
	})
	if err != nil {
		return fmt.Errorf("in %s, %w", name, err)
	}
	return nil
}

func (t *batcher) parseFailure(item gjson.Result) (dispatcher.Failure, error) {
	named := item.Get("delivery_id")
	if !named.Exists() {
		return dispatcher.Failure{}, errors.New("an entry has no delivery_id")
	}
	id, err := parseID(named)
	if err != nil {
		return dispatcher.Failure{}, err
	}
	permanent, after := item.Get("permanent"), item.Get("retry_after_ms")
	if permanent.Type != gjson.Null && !permanent.IsBool() {
		return dispatcher.Failure{}, fmt.Errorf("permanent is %s, not true or false", permanent.Raw)
	}
	ms, ok := number(after)
	if after.Type != gjson.Null && !ok {
		return dispatcher.Failure{}, fmt.Errorf("retry_after_ms is %s, not a number", after.Raw)
	}
	// Zero is not busy: it is what many encoders write for a field that was not set.
	verdict := t.link.Failure(item.Get("reason").String(), permanent.Bool(), ms > 0, duration(ms, time.Millisecond))
	return dispatcher.Failure{ID: id, Verdict: verdict}, nil
}

func parseID(item gjson.Result) (uint64, error) {
	n, ok := number(item)
	if !ok || n < 0 || n > maxID || n != math.Trunc(n) {
		return 0, fmt.Errorf("%s is not a delivery id", item.Raw)
	}
	return uint64(n), nil
}

// number also takes a number in quotes, which is how protobuf's JSON writes one of 64 bits.
func number(item gjson.Result) (float64, bool) {
	if item.Type == gjson.String {
		n, err := strconv.ParseFloat(item.Str, 64)
		return n, err == nil
	}
	return item.Num, item.Type == gjson.Number
}
