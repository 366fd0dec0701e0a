"""What is remembered of the table that checks belong to."""

from dataclasses import dataclass

from ..arrays import Array
from .landmarks import Landmarks


@dataclass(frozen=True, eq=False)
class Identity:
    """The table's pandas index as `keys`, its `landmarks`, and a `guess` at each row's label.

    The guess was made before any verdict. Each part is None if it is not known.
    """

    keys: Array | None = None
    landmarks: Landmarks | None = None
    guess: Array | None = None

    def take(self, index: Array) -> "Identity":
        """Return what is remembered of some rows."""
        keys, guess = (None if each is None else each[index] for each in (self.keys, self.guess))
        return Identity(keys, self.landmarks and self.landmarks.take(index), guess)

    def completed_by(self, other: "Identity") -> "Identity":
        """Return this, with any part that it lacks from the `other`."""
        return Identity(
            other.keys if self.keys is None else self.keys,
            self.landmarks or other.landmarks,
            other.guess if self.guess is None else self.guess,
        )
