"""Everything about ratings: text, training, checkpoints and the engines. It knows no HTTP."""
