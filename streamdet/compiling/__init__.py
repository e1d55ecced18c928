"""Turning the hot path into machine code: `jit` marks it, and `simd` has the words that it is written in."""
