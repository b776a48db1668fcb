"""How the shipped model is made from review files. See docs/recipe.md. It is not installed."""
