"""A set of object ids that stays small through a day's run."""


class IdSet:
    """Ids are small whole numbers, so each takes one bit."""

    def __init__(self) -> None:
        self._bits, self._size = bytearray(), 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, index: int) -> bool:
        return index >> 3 < len(self._bits) and bool(self._bits[index >> 3] >> (index & 7) & 1)

    def put(self, index: int, present: bool) -> None:
        if (index in self) != present:
            self._bits.extend(bytes(max(0, (index >> 3) + 1 - len(self._bits))))
            self._bits[index >> 3] ^= 1 << (index & 7)
            self._size += 1 if present else -1
