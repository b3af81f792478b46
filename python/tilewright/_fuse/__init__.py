"""`fuse`: deferred execution of the work on edges. docs/architecture.md follows a call through it."""

from tilewright._fuse.entry import explain, fuse

__all__ = ["explain", "fuse"]
