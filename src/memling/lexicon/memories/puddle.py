"""PUDDLE (Monaghan and Christiansen 2010): whole utterances are stored as words, and known words then split others.

A known word is cut out only where the pair of primitives before it has ended a word, and the pair after it has begun
one. What lay before it becomes a word too. Activations do not decay, and words need no vowel.

By default, backends/counting_engine.py replaces this class, so an edit here needs `backend="plain"`.
"""

from collections.abc import Iterator

from memling.errors import InputError
from memling.lexicon.memories.counting import CountingMemory
from memling.lexicon.memory import Unit, Utterance
from memling.lexicon.settings import MAX_PERCEPT_LENGTH, LexiconSettings


class Puddle(CountingMemory):
    """Of the words that match at a position, the most active is taken.

    With `like_wordseg`, the shortest is taken, and no word is recognised at the very end of an utterance.
    """

    def __init__(self, settings: LexiconSettings, like_wordseg: bool = False) -> None:
        super().__init__(settings)
        if not isinstance(like_wordseg, bool):
            raise InputError(f"The option `like_wordseg` must be true or false, not {like_wordseg!r}.")
        self.like_wordseg = like_wordseg
        self.beginnings: set[Unit] = set()
        self.endings: set[Unit] = set()

    def read(self, utterance: Utterance) -> None:
        self.record_units(self.find_words(utterance))

    def segment(self, utterance: Utterance) -> list[Unit]:
        return list(self.find_words(utterance))

    def store_unit(self, unit: Unit) -> None:
        super().store_unit(unit)
        if len(unit) >= 2:
            self.beginnings.add(unit[:2])
            self.endings.add(unit[-2:])

    def find_words(self, utterance: Utterance) -> Iterator[Unit]:
        """Yield the words from left to right. In reading, each is stored before the next is looked for."""
        last_boundary = position = 0
        while position < len(utterance):
            before = utterance[max(last_boundary, position - 2) : position]
            word = self._find_word_at(utterance, position) if not before or before in self.endings else ()
            if not word:
                position += 1
                continue
            if before:
                yield utterance[last_boundary:position]
            yield word
            last_boundary = position = position + len(word)
        if last_boundary < len(utterance):
            yield utterance[last_boundary:]

    def _find_word_at(self, utterance: Utterance, start: int) -> Unit:
        """Return the known word that begins at `start` and is followed by a known beginning, or an empty tuple."""
        candidates = []
        for stop in range(start + 1, min(len(utterance), start + MAX_PERCEPT_LENGTH) + 1):
            after = utterance[stop : stop + 2]
            may_end_here = after in self.beginnings if after else not self.like_wordseg
            if may_end_here and utterance[start:stop] in self.counts:
                candidates.append(utterance[start:stop])
        if self.like_wordseg:
            return min(candidates, key=len, default=())
        # A tie goes to the shorter word.
        return max(candidates, key=self.strength, default=())
