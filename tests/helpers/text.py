"""The made-up text that the test model is trained on."""

import random

NOUNS = ["cat", "dog", "bird", "farmer", "teacher", "river", "bank", "engine", "garden", "sailor"]
VERBS = ["sees", "follows", "likes", "paints", "finds", "avoids"]
PLACES = ["today.", "at home.", "near the bank.", "(quietly).", "again, and again."]


def made_up_text(lines, seed=0):
    """Sentences in which a noun comes back, so that context is worth something in both directions."""
    chance = random.Random(seed)

    def sentence():
        noun, other = chance.sample(NOUNS, 2)
        return f"The {noun} {chance.choice(VERBS)} a {other} and the {noun} rests {chance.choice(PLACES)}"

    return "".join(sentence() + ("\n\n" if number % 9 == 8 else "\n") for number in range(lines))
