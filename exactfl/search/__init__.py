"""The searches for violated directions and for proofs. They use fast, inexact floats: the checker decides."""
