package config_test

import (
	"math"
	"testing"
)

func TestMaxElapsedDecidesAloneUnlessAttemptsIsGiven(t *testing.T) {
	equal(t, "attempts", parse(t, minimal+"    retry: {max_elapsed: 24h}").Subscriptions[0].Retry.Attempts, math.MaxInt32)
	equal(t, "attempts", parse(t, minimal+"    retry: {max_elapsed: 24h, attempts: 3}").Subscriptions[0].Retry.Attempts, 3)
}

func TestTheDefaultCeilingRisesToConcurrencyMin(t *testing.T) {
	equal(t, "max", parse(t, minimal+"    concurrency: {min: 1000}").Subscriptions[0].Concurrency.Max, 1000)
}
