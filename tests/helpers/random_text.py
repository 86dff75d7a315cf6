"""Seeded random lines, with the characters that trip readers and tokenizers."""

import random

import regex

AWKWARD = [*" \t\x0b\x0c\x1c\x85\xa0\u2028\u200c\u200d\u0301▁▅.,'\"(", "The", "cat", "<unk>", "<0x41>"]
SEEDS = range(5)


def any_line(chance):
    def part():
        point = chance.choice(
            [chance.randrange(1, 0x800), chance.randrange(0xD800), chance.randrange(0xE000, 0x110000)]
        )
        return chance.choice(AWKWARD) if chance.random() < 0.6 or chr(point) in "\0\r\n\ufeff" else chr(point)

    return "".join(part() for _ in range(chance.choice([0, 1, 3, 10, 40])))


def any_lines(seed, count=60):
    chance = random.Random(seed)
    return ["The cat", *(any_line(chance) for _ in range(count)), "The end"]


def visible_lines(seed, count=60):
    return [regex.sub(r"\p{DI}|[^\P{Cc}\s]", "", line) for line in any_lines(seed, count)]
