package promise

// checkBoundedMemory requires that no sidecar held more than the rules allow.
func checkBoundedMemory(r *replay) {
	if r.rules.MaxBytes > 0 && r.peakBytes > r.rules.MaxBytes {
		r.violate("a sidecar held %d bytes, and the bound is %d", r.peakBytes, r.rules.MaxBytes)
	}
}
