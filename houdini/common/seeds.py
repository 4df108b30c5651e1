"""Seeds that depend on what is seeded, and never on the order of work."""

from hashlib import blake2b


def seed_for(*purpose: str | int) -> int:
    """A seed that is a hash of the arguments."""
    digest = blake2b(repr(purpose).encode(), digest_size=7).digest()
    return int.from_bytes(digest, "big")
