package known

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/pushka-sidecar/pushka/test/promise"
)

// spy is a test that keeps what is said of it.
type spy struct {
	testing.TB
	name     string
	said     string
	cleanups []func()
}

func (s *spy) Name() string                      { return s.name }
func (s *spy) Cleanup(f func())                  { s.cleanups = append(s.cleanups, f) }
func (s *spy) Logf(format string, args ...any)   { s.said += fmt.Sprintf(format, args...) }
func (s *spy) Errorf(format string, args ...any) { s.said += "FAIL " + fmt.Sprintf(format, args...) }

func TestOnlyTheListedPromiseOfTheListedTestIsExcused(t *testing.T) {
	list := []failure{
		{test: "TestAlways", breaks: promise.NoFlood, why: "a reason", always: true},
		{test: "TestSometimes", breaks: promise.NoFlood, why: "a reason"},
	}
	flood, both := errors.Join(promise.NoFlood), errors.Join(promise.NothingLost, promise.NoFlood)
	for _, c := range []struct {
		test      string
		err, left error
		says      string
	}{
		{"TestAlways/batch", flood, nil, "KNOWN FAILURE: a reason"},
		{"TestAlways", both, promise.NothingLost, "KNOWN FAILURE: a reason"},
		{"TestAlways", nil, nil, "FAIL TestAlways now keeps promise 5"},
		{"TestAlwaysAndMore", flood, promise.NoFlood, ""},
		{"TestSometimes", nil, nil, ""},
	} {
		s := &spy{TB: t, name: c.test}
		left := filter(s, list, c.err)
		for _, cleanup := range s.cleanups {
			cleanup()
		}
		if fmt.Sprint(left) != fmt.Sprint(c.left) || !strings.HasPrefix(s.said, c.says) || c.says == "" && s.said != "" {
			t.Errorf("%s with %v: left %v and said %q, want %v and %q", c.test, c.err, left, s.said, c.left, c.says)
		}
	}
}
