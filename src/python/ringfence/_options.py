"""What a caller can choose for a communicator."""

from typing import Literal, TypedDict, TypeVar

from ._errors import InvalidArgumentError
from ._handle import GPU, HOST, Config

T = TypeVar("T")


class Options(TypedDict, total=False):
    """What is left out takes its RINGFENCE_ setting, but `device` is "cpu"."""

    device: Literal["cpu", "gpu"]
    timeout: float
    algorithm: Literal["auto", "ring", "tree", "direct"]
    reproducible: bool
    max_blocks: int
    interfaces: str


def _choice(name: str, word: str, choices: dict[str, T]) -> T:
    if word not in choices:
        raise InvalidArgumentError(f"{name} is {word!r}; use {', '.join(choices)}")
    return choices[word]


def config_of(options: Options) -> Config:
    for name in options:
        _choice("an option", name, Options.__annotations__)
    algorithms = {"auto": 0, "ring": 1, "tree": 2, "direct": 3}
    return Config(
        options.get("timeout", 0.0),
        _choice("device", options.get("device", "cpu"), {"cpu": HOST, "gpu": GPU}),
        _choice("algorithm", options.get("algorithm", "auto"), algorithms),
        {None: 0, True: 1, False: -1}[options.get("reproducible")],
        options.get("max_blocks", 0),
        options.get("interfaces"),
    )
