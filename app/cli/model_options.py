"""The options that select a model and its device, and the function that loads it."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from starcast.model.errors import ParameterError

from ..console import print_status

if TYPE_CHECKING:
    from starcast.model.predictor import Predictor

    from ..settings import ModelSettings

_MIX_HELP = "How common 1 to 5 stars are among your reviews."

CheckpointOption = Annotated[
    Path | None,
    Option(metavar="FILE|shipped", help="The model to use. By default the shipped one."),
]
DeviceOption = Annotated[
    str | None,
    Option(metavar="auto|cpu|cuda|cuda:N", help="Where to compute. By default a GPU, if usable."),
]
EngineOption = Annotated[
    str | None, Option(metavar="auto|kernel|torch|numpy", help="The engine that runs the network.")
]
StarMixOption = Annotated[str | None, Option(metavar="10,5,8,17,60", help=_MIX_HELP)]
StarMixOrAutoOption = Annotated[
    str | None,
    Option(metavar="10,5,8,17,60|auto", help=f"{_MIX_HELP} `auto` estimates it from the file."),
]


def load_predictor(
    checkpoint: Path | None,
    device: str | None,
    engine: str | None,
    star_mix: str | None,
    *,
    allow_auto: bool = False,
) -> Predictor:
    """Load the model. An omitted option falls back to its `STARCAST_` variable, which is logged.

    With `allow_auto`, `star_mix="auto"` loads the model with the mix in its checkpoint, and the
    caller estimates the mix.
    """
    options = {"checkpoint": checkpoint, "device": device, "engine": engine, "star_mix": star_mix}
    settings = read_model_settings(**options)
    for name, value in settings.model_dump(exclude_unset=True).items():
        if options.get(name) is None:
            print_status(f"Using STARCAST_{name.upper()}={value} from the environment")
    if settings.star_mix == "auto":
        if not allow_auto:
            raise ParameterError(
                "star_mix",
                None,
                "auto estimates the mix from a file, so it works only with predict --input and"
                " evaluate: give five numbers, such as 10,5,8,17,60",
            )
        settings = settings.model_copy(update={"star_mix": None})
    predictor = settings.load_predictor()
    gc.freeze()  # Later collections skip the objects that the imports created.
    return predictor


def read_model_settings(**options: Any) -> ModelSettings:
    from ..settings import ModelSettings  # Deferred: pydantic would slow down `--help`.

    return ModelSettings.from_environment(**options)
