"""Train the NumPy LSTM to predict the next character of a text file.

python examples/next_token.py FILE [--steps N]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from starcast.model.engines.numpy_lstm import LSTM

MIN_CHARACTERS = 1000
VOCAB_SIZE = 48  # The most frequent characters have an id each, and all others share the last.
HIDDEN_SIZE = 48
SEQUENCE_LENGTH = 16  # The number of characters in each training example.
BATCH_SIZE = 32
# This is large because the loss is a mean over all the outputs. At 40, some texts diverge.
LEARNING_RATE = 10.0
# The initial weights assume dense inputs, so one-hot inputs are scaled up to match.
INPUT_SCALE = 4


def read_corpus(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except UnicodeDecodeError:
        sys.exit(f"{path} is not UTF-8 text: save it in that encoding")
    if len(text) < MIN_CHARACTERS:
        sys.exit(f"{path} has {len(text)} characters: at least {MIN_CHARACTERS} are required")
    return text.lower()


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn to predict the next character of a text.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--steps", type=int, default=2000)
    arguments = parser.parse_args()

    text = read_corpus(arguments.file)
    train_size = len(text) * 9 // 10
    vocabulary = [
        character for character, _ in Counter(text[:train_size]).most_common(VOCAB_SIZE - 1)
    ]
    ids_by_character = {character: index for index, character in enumerate(vocabulary)}
    ids = np.array([ids_by_character.get(character, VOCAB_SIZE - 1) for character in text])
    one_hot = np.eye(VOCAB_SIZE)

    rng = np.random.default_rng(0)
    lstm = LSTM.create_random(VOCAB_SIZE, [HIDDEN_SIZE], VOCAB_SIZE, rng)
    losses = []
    for step in range(1, arguments.steps + 1):
        starts = rng.integers(train_size - SEQUENCE_LENGTH, size=BATCH_SIZE)
        # (step, batch, id)
        windows = one_hot[ids[starts + np.arange(SEQUENCE_LENGTH + 1)[:, None]]]
        losses.append(lstm.train_step(INPUT_SCALE * windows[:-1], windows[1:], LEARNING_RATE))
        if step % max(arguments.steps // 10, 1) == 0:
            print(f"step {step:>5}: loss {np.mean(losses):.5f}")
            losses = []

    test_ids = ids[train_size:][:20_000]
    predicted_ids = lstm(INPUT_SCALE * one_hot[test_ids[:-1, None]]).argmax(axis=-1)[:, 0]
    print(f"accuracy on held-out text: {np.mean(predicted_ids == test_ids[1:]):.1%}")
    print(f"accuracy of always predicting {vocabulary[0]!r}: {np.mean(test_ids[1:] == 0):.1%}")


if __name__ == "__main__":
    main()
