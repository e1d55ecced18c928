"""The hot path: from samples to rows, Gram sums and a verdict, in one compiled call per push."""
