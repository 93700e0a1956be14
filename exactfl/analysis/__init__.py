"""What follows a solve: audits, ranges, benchmarks, exports and verification."""
