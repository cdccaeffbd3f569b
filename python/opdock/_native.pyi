import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, TypeAlias, overload

from numpy.typing import NDArray

from opdock._records import Node, Plugin, Port

_Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_Names: TypeAlias = str | Iterable[str]
_NetType: TypeAlias = Literal["simple", "dag"]
_Fallback: TypeAlias = Literal["allow", "warn", "fail"]
_Precision: TypeAlias = Literal["float32", "bfloat16"]

version: str

def configure(
    *, threads: int | None = None, memory_limit: int | None = None, allow_files: bool | None = None
) -> None: ...
def threads() -> int: ...
def load_plugin(path: _Path) -> Plugin: ...
def plugins() -> list[Plugin]: ...
def devices() -> list[str]: ...
def from_dlpack(tensor: Any) -> NDArray[Any] | None: ...
def operator_names() -> list[str]: ...

class Object: ...

class Operator:
    def __init__(self, name: str) -> None: ...
    def __call__(
        self,
        *inputs: Any,
        outputs: int | None = None,
        out: Any = None,
        device: str | None = None,
        engine: str | None = None,
        seed: int | None = None,
        **attributes: Any,
    ) -> Any: ...
    @property
    def name(self) -> str: ...
    @property
    def _is_random(self) -> bool: ...
    def _help(self) -> str: ...
    def _signature(
        self,
    ) -> tuple[tuple[int, int | None], tuple[int, int | None], dict[str, int]]: ...
    def _infer(
        self, inputs: list[tuple[str, list[int]]], /, **keywords: Any
    ) -> list[tuple[str, list[int]]]: ...
    def _plan_gradient(
        self, wanted: list[bool], given: list[bool], /, **keywords: Any
    ) -> tuple[list[bool], list[bool]]: ...
    def _backward(
        self, wanted: list[bool], given: list[bool], saved: list[Any], /, **keywords: Any
    ) -> list[Any]: ...

class OpenMpThreads:
    def __init__(self, library: _Path) -> None: ...
    def call(
        self,
        threads: int,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any: ...

class Net:
    name: str
    def __init__(self, name: str = "") -> None: ...
    @staticmethod
    def load(path: _Path) -> Net: ...
    def save(self, path: _Path) -> None: ...
    @overload
    def add(  # type: ignore[overload-overlap]
        self, type: str, inputs: _Names, outputs: str, /, **attributes: Any
    ) -> str: ...
    @overload
    def add(
        self, type: str, inputs: _Names, outputs: Iterable[str], /, **attributes: Any
    ) -> tuple[str, ...]: ...
    def differentiate(
        self,
        loss: _Names,
        by: _Names,
        *,
        output_gradients: Mapping[str, str] | None = None,
        types: Workspace | None = None,
    ) -> tuple[Net, dict[str, str]]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    @outputs.setter
    def outputs(self, names: _Names) -> None: ...
    @property
    def operators(self) -> list[Node]: ...
    def __len__(self) -> int: ...
    def _repr_svg_(self) -> str: ...

class Workspace:
    def __init__(self) -> None: ...
    def __getitem__(self, name: str, /) -> Any: ...
    def __setitem__(self, name: str, value: Any, /) -> None: ...
    def __delitem__(self, name: str, /) -> None: ...
    def __contains__(self, name: str, /) -> bool: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[str]: ...
    def keys(self) -> list[str]: ...
    def freeze(self, names: _Names) -> None: ...
    def run(
        self,
        net: Net,
        inputs: Mapping[str, Any] | None = None,
        *,
        device: str | None = None,
        seed: int = 0,
    ) -> None: ...
    def export(
        self,
        path: _Path,
        net: Net,
        *,
        inputs: _Names = (),
        outputs: _Names | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None: ...

class Session:
    def __init__(
        self,
        net: Net,
        workspace: Workspace | None = None,
        *,
        outputs: _Names | None = None,
        device: str | None = None,
        engine: str | None = None,
        net_type: _NetType | None = None,
        fallback: _Fallback = "warn",
        seed: int = 0,
        precision: _Precision | None = None,
        disabled_rewrites: _Names | None = None,
    ) -> None: ...
    @property
    def workspace(self) -> Workspace: ...
    def run(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]: ...

class ModelSession:
    def predict(self, inputs: Any = None) -> dict[str, Any]: ...
    def reset(self) -> None: ...

class Model:
    def __init__(
        self,
        path: _Path,
        init: _Path | None = None,
        *,
        outputs: _Names | None = None,
        device: str | None = None,
        engine: str | None = None,
        net_type: _NetType | None = None,
        fallback: _Fallback = "warn",
        precision: _Precision | None = None,
        disabled_rewrites: _Names | None = None,
    ) -> None: ...
    @staticmethod
    def from_bytes(
        data: bytes,
        *,
        outputs: _Names | None = None,
        device: str | None = None,
        engine: str | None = None,
        net_type: _NetType | None = None,
        fallback: _Fallback = "warn",
        precision: _Precision | None = None,
        disabled_rewrites: _Names | None = None,
    ) -> Model: ...
    def predict(self, inputs: Any = None) -> dict[str, Any]: ...
    def session(self, state: Mapping[str, str]) -> ModelSession: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def metadata(self) -> dict[str, str]: ...
    @property
    def net(self) -> Net: ...

class Table:
    def append_columns(self, names: list[str], cells: list[Any]) -> None: ...
    def append_stream(self, source: Any) -> None: ...

class Given:
    column_names: dict[str, list[str]]
    def __init__(self, has_decimal_comma: bool = False) -> None: ...
    def table(self) -> Table: ...
    def borrow(self, name: str, array: Any) -> None: ...
    def append(self, name: str, array: Any) -> None: ...

def train(
    path: _Path,
    text: str | None,
    train: Given,
    validation: Given,
    test: Given,
    start_from: _Path | None,
    output_dir: _Path,
    resume: bool,
    discard: bool,
    devices: list[str],
    hogwild: int,
    report_steps: int,
    on_report: Callable[[str], object] | None,
) -> str | None: ...
def job_text(job: _Path) -> str: ...
def data_section(model: _Path) -> str: ...
def predict(
    model: _Path, files: list[Any], given: Given, batch_size: int, device: str | None
) -> tuple[list[dict[str, NDArray[Any]]], list[str]]: ...
