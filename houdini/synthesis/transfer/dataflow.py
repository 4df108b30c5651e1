"""Whether each library module in a program is fed what it was trained to read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from houdini.language import types
from houdini.language.queries import is_tuned
from houdini.language.registry import Node
from houdini.library.store.entries import Port
from houdini.synthesis.transfer.adapters import AdaptedModule


@dataclass(frozen=True)
class _Signal:
    """What is known of a value's meaning. With no field set, as after a fresh network, nothing."""

    input: str | None = None
    port: Port | None = None
    learnt_from_images: bool = False


class _DataflowError(Exception):
    pass


class Dataflow:
    """Follows what each value of a program means, from the inputs through the modules."""

    def __init__(self, adapted_modules: Iterable[AdaptedModule], ports: Mapping[str, Port]) -> None:
        self.adapted_modules = {
            name: adapted for adapted in adapted_modules for name in adapted.primitives
        }
        self.ports = ports

    def error(self, program: Node) -> str | None:
        """Why some module is given what it was not trained on, if one is."""
        try:
            self._flow(program, _Signal())
        except _DataflowError as misuse:
            return str(misuse)
        return None

    def _flow(self, node: Node, incoming: _Signal) -> _Signal:
        if node.primitive is None:
            name = min(node.reads) if len(node.reads) == 1 else None
            return _Signal(name, self.ports.get(name or ""))
        data = [self._flow(c, incoming) for c in node.children if types.is_data(c.type)]
        data = data or [incoming]
        if node.is_network:
            return self._through_network(node, data)
        signal = data[0]
        # Of two functions the later acts first. A PRED looks at the value and passes it on.
        for part in reversed(
            [c for c in node.children if c.primitive and not types.is_data(c.type)]
        ):
            passed = self._flow(part, signal)
            signal = passed if types.is_a(part.type, types.FUNCTION) else signal
        return signal if len(data) == 1 else _Signal()

    def _through_network(self, node: Node, data: list[_Signal]) -> _Signal:
        adapted = self.adapted_modules.get(node.name or "")
        if adapted is None:
            return _Signal(learnt_from_images=node.reads_images)
        given = data[adapted.module.architecture.takes_variables :]
        for (argument, accepted), signal in zip(adapted.accepts.items(), given, strict=True):
            if not self._suits(adapted, argument, signal):
                raise _DataflowError(
                    f"{node.name} reads '{accepted.meaning}', and is given something else."
                )
        if adapted.module.architecture.is_harmoniser:
            return given[0]
        if is_tuned(node):
            return _Signal(learnt_from_images=node.reads_images)
        return _Signal(port=adapted.output)

    @staticmethod
    def _suits(adapted: AdaptedModule, argument: str, signal: _Signal) -> bool:
        wanted, accepted = adapted.match.entry.inputs[argument], adapted.accepts[argument]
        if not wanted.encodings and (
            wanted.meaning is None or signal.input in adapted.match.sources[argument]
        ):
            return True
        if wanted.inner and signal.learnt_from_images:
            return True
        if signal.port is None or not (wanted.inner or signal.input):
            return False
        return (signal.port.meaning, signal.port.encodings) == (
            accepted.meaning,
            accepted.encodings,
        )
