"""The exceptions for invalid input or configuration."""


class StarcastError(Exception):
    """Invalid input or configuration. `str(error)` is one line with the cause and the remedy."""

    def __str__(self) -> str:
        return " ".join(super().__str__().split())


class ParameterError(StarcastError):
    """An invalid argument. Each interface calls `format_message` with its own parameter name.

    `problem` completes a sentence that starts with the name, such as "must be positive". `value`
    is None if the argument was omitted.
    """

    def __init__(self, parameter: str, value: object, problem: str) -> None:
        super().__init__(parameter, value, problem)
        self.parameter = parameter
        self.value = value
        self.problem = problem

    def __str__(self) -> str:
        return self.format_message(f"`{self.parameter}`")

    def format_message(self, name: str) -> str:
        suffix = "" if self.value is None else f" (got {self.value!r})"
        return " ".join(f"{name} {self.problem}{suffix}".split())
