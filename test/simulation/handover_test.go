package simulation

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/pushka-sidecar/pushka/internal/config"
	"github.com/pushka-sidecar/pushka/sidecar/offsets"
)

// The hot keys fall behind, so that more records wait between finished ones than marks alone can list.
func TestHandoversUnderASkewedBacklogRepeatNothing(t *testing.T) {
	t.Parallel()
	for _, perKey := range []int{1, 3} {
		policy := defaults(config.ModeBatch)
		policy.Concurrency.PerKey = perKey
		w := newWorld(t, 1, policy, 1, 0)
		zipf := rand.NewZipf(w.rng, 1.1, 1, 100_000)
		for range 60_000 {
			w.produce(0, []byte(strconv.FormatUint(zipf.Uint64(), 10)))
		}
		w.solo()
		log, named := w.logs[0], 0
		for range 8 {
			log.owner.revoke(w.newMember)
			w.run(100 * time.Millisecond)
			state, _ := offsets.Decode(log.base, log.metadata)
			named += len(state.Waiting)
		}
		if log.partial || named == 0 {
			t.Errorf("per_key %d: the commits named %d keys, and left finished records out: %v", perKey, named, log.partial)
		}
		w.run(time.Hour)
		w.check()
	}
}
