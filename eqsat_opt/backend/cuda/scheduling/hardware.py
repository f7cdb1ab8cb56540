"""What schedules assume of the GPU."""

from dataclasses import dataclass

WARP = 32
VECTOR_BYTES, SECTOR_BYTES, LINE_BYTES = 16, 32, 128
SHARED_BYTES = 48 * 1024
"""The most shared memory that a kernel may declare."""
MOST_BLOCKS = 2**31 - 1
MULTIPROCESSORS = 132
"""Those of an H100."""


@dataclass(frozen=True)
class Tuning:
    """What tile sizes follow from, beside the shapes. The benchmark can sweep it."""

    threads: int = 256
    vectors: int = 4
    """How many loads of 16 bytes a thread issues before it first waits, to cover the latency of memory."""
    run_bytes: int = 2 * LINE_BYTES
    """How much of each array a tile holds in one piece, if it can."""

    @property
    def block_bytes(self) -> int:
        return self.threads * self.vectors * VECTOR_BYTES
