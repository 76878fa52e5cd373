package known

import "github.com/pushka-sidecar/pushka/test/promise"

// list has the tests in which Pushka is known to break a promise. Fixing the product removes an entry.
var list = []failure{
	{
		test: "TestChaosLosesNothingAndMisordersNothing", breaks: promise.NoRepeats,
		why: "a member that gives up its partitions while the coordinator is away may fail its last commit",
	},
}
