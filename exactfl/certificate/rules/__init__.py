"""One file for each rule, under the inequality that it relies on."""
