// Package known holds the list of expected failures: tests in which Pushka breaks a promise today.
// Such a test runs in full, and is excused only the promise that its entry names.
package known

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pushka-sidecar/pushka/test/promise"
)

type failure struct {
	// test is the name of a test or subtest, and covers the subtests below it.
	test   string
	breaks promise.Promise
	why    string
	// always says that every test which the entry covers breaks the promise in every run. One that keeps it then fails,
	// so that the entry cannot outlive the fault.
	always bool
}

// Filter takes the result of a history's Check, and returns it without the failures that are expected of the test.
// Those it logs.
func Filter(t testing.TB, err error) error {
	t.Helper()
	return filter(t, list, err)
}

// occurred has, for each running test and its entries, whether the failure has come.
var (
	mu       sync.Mutex
	occurred = map[run]bool{}
)

type run struct {
	testing.TB
	failure
}

func filter(t testing.TB, list []failure, err error) error {
	t.Helper()
	var broken []error
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		broken = slices.Clone(joined.Unwrap())
	} else if err != nil {
		broken = []error{err}
	}
	for _, f := range list {
		if !strings.HasPrefix(t.Name()+"/", f.test+"/") {
			continue
		}
		var expected error
		if i := slices.IndexFunc(broken, func(err error) bool { return errors.Is(err, f.breaks) }); i >= 0 {
			expected = broken[i]
			broken = slices.Delete(broken, i, i+1)
		}
		run{t, f}.note(expected)
	}
	return errors.Join(broken...)
}

// note takes the outcome of one of a test's checks, of which there may be many.
func (r run) note(expected error) {
	r.Helper()
	mu.Lock()
	defer mu.Unlock()
	before, begun := occurred[r]
	if !begun {
		r.Cleanup(r.end)
	}
	if expected != nil && !before {
		r.Logf("KNOWN FAILURE: %s\n%v", r.why, expected)
	}
	occurred[r] = before || expected != nil
}

func (r run) end() {
	mu.Lock()
	defer mu.Unlock()
	if r.always && !occurred[r] {
		r.Errorf("%s now keeps promise %d: take it off the list in test/known", r.test, int(r.breaks))
	}
	delete(occurred, r)
}
