"""Edit scripts: rules that turn a word into its lemma, or a multi-word token into its words (Chrupała 2006)."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal, NamedTuple

Case = Literal["lower", "keep", "capital"]

_CASES: dict[Case, Callable[[str], str]] = {"lower": str.lower, "keep": str, "capital": str.capitalize}
_MOST_SCRIPTS = 20_000
_MOST_EDITED = 60  # characters at each end of a word


class Script(NamedTuple):
    """After the change of case, a prefix and a suffix are replaced."""

    case: Case = "keep"
    old_prefix: str = ""
    new_prefix: str = ""
    old_suffix: str = ""
    new_suffix: str = ""

    def apply(self, form: str) -> str | None:
        """None if it does not fit the word, or leaves nothing of it."""
        cased = _CASES[self.case](unicodedata.normalize("NFC", form))
        rest = cased[len(self.old_prefix) :]
        if not (cased.startswith(self.old_prefix) and rest.endswith(self.old_suffix)):
            return None
        return " ".join((self.new_prefix + rest.removesuffix(self.old_suffix) + self.new_suffix).split()) or None


def script_for(form: str, target: str) -> Script:
    """The shortest that keeps the longest part that the two have in common."""
    form, target = (unicodedata.normalize("NFC", text) for text in (form, target))

    def in_case(case: Case) -> Script:
        if (cased := _CASES[case](form)) == target:
            return Script(case)
        a, b, size = SequenceMatcher(None, cased[:_MOST_EDITED], target[:_MOST_EDITED]).find_longest_match()
        if size < 2 and a + b:  # a letter that the two share by chance
            a = b = size = 0
        return Script(case, cased[:a], target[:b], cased[a + size :], target[b + size :])

    return min(map(in_case, _CASES), key=lambda script: sum(map(len, script[1:])))


def scripts_for(pairs: Iterable[tuple[str, str]]) -> list[Script]:
    """Commonest first, after the one that changes nothing."""
    counts = Counter(script_for(*pair) for pair in dict.fromkeys(pairs))
    return list(dict.fromkeys([Script(), *(script for script, _ in counts.most_common(_MOST_SCRIPTS))]))


class Scripts:
    """Finds the few scripts that fit a word, so that only those are scored."""

    def __init__(self, scripts: Sequence[Script]) -> None:
        self._scripts, self._index = scripts, dict[tuple[Case, str], dict[str, list[int]]]()
        for number, script in enumerate(scripts):
            self._index.setdefault(script[:2], {}).setdefault(script.old_suffix, []).append(number)
        self.fitting = lru_cache(1 << 16)(self._fitting)

    def __reduce__(self) -> tuple[type, tuple[Sequence[Script]]]:
        return Scripts, (self._scripts,)

    def _fitting(self, form: str) -> tuple[tuple[int, ...], tuple[str, ...]]:
        """Their numbers, and what each makes of the word. The first leaves it as it is."""
        found = {0: self._scripts[0].apply(form) or form}
        for case, change in _CASES.items():
            cased = change(unicodedata.normalize("NFC", form))
            ends = range(min(len(cased), _MOST_EDITED) + 1)
            for by_suffix in filter(None, (self._index.get((case, cased[:end])) for end in ends)):
                for number in (number for end in ends for number in by_suffix.get(cased[len(cased) - end :], ())):
                    if result := self._scripts[number].apply(form):
                        found[number] = result
        return tuple(found), tuple(found.values())
