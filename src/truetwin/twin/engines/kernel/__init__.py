"""The batched engine: physics traced into one step, compiled with candidates on SIMD lanes."""
