"""Cutting a run's program into library modules: each image network, and all that follows them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor

from houdini.common.encoding import Encoding
from houdini.common.files import as_json
from houdini.common.output.staging import final_place
from houdini.common.output.writer import Writer
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.queries import has_formula, is_frozen, is_trained
from houdini.language.registry import Node, Role
from houdini.language.scope import Scope, item_name
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import show, show_type
from houdini.language.terms import MODULE, Call, Term, module_name, modules_in, substitute
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.store.entries import Architecture, Entry, Origin, Port, single_network
from houdini.library.store.folder import NewModule, Store, slugify
from houdini.library.store.row_hashes import SEEN
from houdini.library.trained import OWN_WEIGHTS, PART, TrainedModule, plain_weights
from houdini.library.weights import Weights, as_bytes, select_members, with_prefix, without_prefix
from houdini.runs.encoder import layout_of
from houdini.runs.folder import RunFolder
from houdini.runs.migrations import with_keyed_hashes
from houdini.runs.ports import outcome_port
from houdini.runs.predicting.networks import CompiledProgram
from houdini.runs.result import Result
from houdini.synthesis.transfer.abstractions import add_abstractions


def new_origin() -> Origin:
    """An origin that holds only the current time and Houdini's version."""
    return Origin(
        added=datetime.now(UTC).isoformat(timespec="seconds"), version=version("houdini-icp")
    )


def add_best_modules(folder: RunFolder, result: Result, store: Store) -> Result:
    """Add the top program's new modules. The run is stored already, so a failure only warns."""
    assert result.library is not None
    added, warnings = list[str](), list(result.library.warnings)
    try:
        added = store.add_all(extract_modules(folder, result))
        added += add_abstractions(store, new_origin())
    except HoudiniError as error:
        warnings.append(f"{error} Then add the top program's modules with `houdini library add`.")
    summary = result.library.model_copy(update={"added": added, "warnings": warnings})
    result = result.model_copy(update={"library": summary})
    folder.update({folder.result: as_json(result)}, Writer())
    return result


def extract_modules(
    folder: RunFolder, result: Result, rank: int = 1, name: str | None = None
) -> list[NewModule]:
    """The modules that a program trained, from its seed with the lowest validation loss.

    They are named after `name`, or else after the outcome.
    """
    ranked = result.scored if rank == 1 and result.scored else result.programs[rank - 1]
    return list(_Extractor(CompiledProgram(folder, ranked), result, name))


class _Extractor:
    def __init__(self, stored: CompiledProgram, result: Result, name: str | None = None) -> None:
        self.stored, self.model, ranked = stored, stored.model, stored.ranked
        self.name = name or slugify(self.model.task.outcome_name)
        self.is_named, self.checks = name is not None, result.images
        self.programs = result.programs
        self.population = stored.population()
        self.seed = slice(ranked.best_seed, ranked.best_seed + 1)
        fingerprints = with_keyed_hashes(stored.read_weights(stored.folder.fingerprints))
        self.hashes = without_prefix(f"{SEEN}/", fingerprints)
        built_on = {
            name: self.model.modules[name].hash for name in modules_in(parse(ranked.program))
        }
        built_on |= ranked.abbreviation.modules if ranked.abbreviation else {}
        self.origin = new_origin().model_copy(
            update={
                "task": Path(result.task).name,
                "run": final_place(stored.folder.path.resolve()).name,
                "seed": result.seed,
                "program": ranked.program,
                "training_rows": result.data.rows["train"],
                "validation_loss": ranked.loss.validation,
                "built_on": built_on | {r.module: r.hash for r in self.model.readers.values()},
            }
        )

    def __iter__(self) -> Iterator[NewModule]:
        yield from self._image_encoders()
        program, outputs = self.stored.node, {}
        for node, compiled in self.population.networks:
            if not (node.reads_images and types.is_a(node.argument, "Image")):
                continue
            if is_frozen(node):
                outputs[id(node)] = self.model.modules[module_name(node.name or "")].output
                continue
            module = self._image_network(node, select_members(compiled.state_dict(), self.seed))
            outputs[id(node)] = module.entry.output
            yield module
        if not (program.is_network and types.is_a(program.argument, "Image")):
            yield from self._downstream_module(outputs)

    def _image_encoders(self) -> Iterator[NewModule]:
        model = self.model
        if model.shared_reader:
            yield self._class_reader()
            return
        for image, variables in model.scope.visible.items():
            is_from_library = image in model.readers and not model.readers[image].tuned
            if is_from_library or not set(variables) & set(self.stored.ranked.reads):
                continue
            encoder, inputs = self.stored.image_encoder(image), {"x": model.ports[image]}
            if check := next((c for c in self.checks if c.image == image and c.features), None):
                # The module leaves out the shortcuts, or a later task would come to rely on them.
                last, kept = encoder.backbone.last, [model.encodings[n] for n in check.features]
                layer = torch.cat([last.weight, last.bias[:, None]], dim=1).detach()[: len(kept)]
                encoder.yield_variables(kept, layer)
            scores: types.Type = types.Constructed("Tensor", (sum(encoder.sizes),))
            weights = plain_weights(encoder.backbone)
            output = _unlabelled_port(show_type(scores), self.name, weights)
            if model.declared.images[image].visible:
                encodings = tuple(model.ports[name].encodings[0] for name in variables)
                meaning = ", ".join(encoding.name for encoding in encodings)
                output = Port(type="Variables", meaning=meaning, encodings=encodings)
            found = [
                (
                    f"{self.name if self.is_named else slugify(image)}_reader",
                    scores,
                    output,
                    weights,
                )
            ]
            if check and (whole := self._with_regression(encoder, layer, check.features)):
                found.append((self.name, model.scope.outcome, outcome_port(model), whole))
            for name, result, output, weights in found:
                architecture = single_network("cnn", model.scope.inputs[image], result)
                architecture = architecture.model_copy(
                    update={"backbone": model.backbone_of(image)}
                )
                module = self._new_module(name, architecture, inputs, output, weights, [image])
                origin = self.origin.model_copy(update={"shortcuts": check and check.finding})
                yield replace(module, entry=module.entry.model_copy(update={"origin": origin}))

    def _class_reader(self) -> NewModule:
        """From an image to the number of its class, which later formulas can compute with."""
        model, (image, *_) = self.model, self.model.shared_reader
        levels = model.encodings[model.scope.visible[image][0]].levels
        architecture = single_network("cnn", model.scope.inputs[image], types.REAL).model_copy(
            update={
                "program": f"linear(cnn[Category[{len(levels)}]](x))",
                "backbone": model.backbone,
            }
        )
        weights = {
            name.replace("body.", "body.arguments.0.", 1): tensor
            for name, tensor in plain_weights(self.stored.image_encoder(image).backbone).items()
        }
        numbers = torch.tensor([*map(float, levels)])[None, :, None]
        last = {"weight": numbers, "bias": torch.zeros(1, 1, 1)}
        weights |= with_prefix(f"{OWN_WEIGHTS}body.function.0.", last)
        output = _unlabelled_port("Real", self.name, weights)
        output = output.model_copy(update={"encodings": (Encoding(name="class", kind="Real"),)})
        inputs, reads = {"x": model.ports[image]}, list(model.shared_reader)
        return self._new_module(f"{self.name}_reader", architecture, inputs, output, weights, reads)

    def _with_regression(
        self, encoder: ImageEncoder, layer: Tensor, features: list[str]
    ) -> Weights | None:
        """One CNN's weights from a lone image to the outcome, if a kept regression gives them."""
        kept = (p for p in self.programs if p.kind == "regression" and p.reads == features)
        if len(self.model.task.inputs) > 1 or (regression := next(kept, None)) is None:
            return None
        stored = self.stored.read_weights(self.stored.folder.program_weights(regression.rank))
        state = select_members(stored, slice(regression.best_seed, regression.best_seed + 1))
        slopes, bias = (state.pop(f"body.function.0.{name}")[0] for name in ("weight", "bias"))
        joined = slopes[: len(features)].T @ layer
        joined[:, -1] += bias[0]
        encoder.yield_variables((), joined)
        return plain_weights(encoder.backbone) | with_prefix(OWN_WEIGHTS, state)

    def _image_network(self, node: Node, state: Weights) -> NewModule:
        program, scope = self.stored.node, self.model.scope
        # The smallest part of the program that holds both the network and its images.
        enclosing = min(
            (n for n in program if n.reads and any(p is node for p in n)), key=lambda n: len([*n])
        )
        image = next(
            n
            for n in sorted(enclosing.reads & scope.structured)
            if types.item_of(scope.inputs[n]) == node.argument
        )
        architecture = self._completed(
            single_network(node.name or "", node.argument, node.result), [node]
        )
        weights = with_prefix(f"{OWN_WEIGHTS}body.function.", state) | self._parts([node])
        is_whole = node is program
        output = (
            outcome_port(self.model)
            if is_whole
            else _unlabelled_port(show_type(node.result), self.name, weights)
        )
        given = self.model.ports[image].model_copy(update={"type": show_type(node.argument)})
        name = self.name if is_whole else f"{self.name}_reader"
        return self._new_module(name, architecture, {"x": given}, output, weights, [image])

    def _downstream_module(self, outputs: Mapping[int, Port]) -> Iterator[NewModule]:
        """The program without those image networks that are the first step from an input."""
        model, program, reads = self.model, self.stored.node, self.stored.ranked.reads
        scope, ports = model.scope, {name: model.ports[name] for name in reads}
        if {*reads} & {*scope.visible, *model.discovered, *model.bags, *model.bag_of}:
            return  # features that were learnt without labels mean nothing in another task
        cuts: dict[Term, Term] = {}
        inputs = dict(scope.inputs)
        for name in scope.structured.intersection(reads):
            uses = [
                n
                for n in program
                if any(c.primitive is None and c.reads == {name} for c in n.children)
                and n.role is not Role.OPERATOR  # which can only count the items
            ]
            is_read_once = len(uses) == 1 or (
                len({use.term for use in uses}) == 1 and not any(map(is_trained, uses[0]))
            )
            if is_read_once and (network := _first_step(uses[0])) and id(network) in outputs:
                cuts[uses[0].term], inputs[name] = uses[0].children[-1].term, uses[0].type
                output = outputs[id(network)]
                fits_anything = types.item_of(uses[0].type) == types.BOOL
                ports[name] = Port(
                    type=show_type(uses[0].type),
                    meaning=None if fits_anything else output.meaning,
                    inner=True,
                    encodings=() if fits_anything else output.encodings,
                )
        removed = {id(part) for node in program if node.term in cuts for part in node}
        networks = [node for node in program if node.is_network and id(node) not in removed]
        is_stored_already = self.stored.ranked.formula and self._is_one_module
        if (
            not reads
            or is_stored_already
            or not (has_formula(program) or any(map(is_trained, networks)))
        ):
            return
        term, scope = substitute(program.term, cuts), replace(scope, inputs=inputs)
        remaining = [node for node in program if id(node) not in removed]
        architecture = self._completed(self._architecture_of(term, scope), remaining)
        if has_formula(program):
            encodings = {name: port.encodings[0] for name, port in ports.items() if port.encodings}
            fields = (
                item_name(n, f) for n in inputs if n in reads for f in model.task.inputs[n].fields
            )
            names = {*reads, *fields}
            encodings |= {n: e for n, e in layout_of(model).encodings.items() if n in names}
            update = {"encodings": encodings, "outcome": model.outcome}
            architecture = architecture.model_copy(update=update)
        parts = self._parts(networks)
        needed = TrainedModule(architecture, parts).compile(layout_of(model), 1).state_dict()
        state = select_members(self.population.state_dict(), self.seed)
        weights = with_prefix(OWN_WEIGHTS, {name: state[name] for name in needed}) | parts
        yield self._new_module(self.name, architecture, ports, outcome_port(model), weights, reads)

    @property
    def _is_one_module(self) -> bool:
        term = parse(self.stored.ranked.program)
        return isinstance(term, Call) and term.name.startswith(MODULE)

    def _architecture_of(self, term: Term, scope: Scope) -> Architecture:
        reads = set(self.stored.ranked.reads)
        return Architecture(
            program=show(term),
            result=show_type(scope.outcome),
            arguments=tuple(name for name in scope.inputs if name in reads & scope.structured),
            takes_variables=not reads <= scope.structured,
            inputs={name: show_type(type_) for name, type_ in scope.inputs.items()},
            columns=scope.columns,
            visible={name: tuple(variables) for name, variables in scope.visible.items()},
            widths=dict(layout_of(self.model).widths),
        )

    def _completed(self, architecture: Architecture, nodes: list[Node]) -> Architecture:
        """The architecture with the backbone, modules and primitives that its nodes need."""
        names = {node.name for node in nodes}
        return architecture.model_copy(
            update={
                "backbone": self.model.backbone,
                "parts": {n: self.stored.modules[n].architecture for n in _modules(nodes)},
                "registered": {n: s for n, s in self.model.registered.items() if n in names},
            }
        )

    def _parts(self, networks: list[Node]) -> Weights:
        weights: Weights = {}
        for name in _modules(networks):
            part_weights = with_keyed_hashes(self.stored.modules[name].weights)
            # A module that is only called as a tuned copy needs no frozen weights.
            if all(node.name != MODULE + name for node in networks):
                part_weights = {
                    key: tensor
                    for key, tensor in part_weights.items()
                    if not key.startswith(OWN_WEIGHTS)
                }
            weights |= with_prefix(f"{PART}{name}/", part_weights)
        return weights

    def _new_module(
        self,
        name: str,
        architecture: Architecture,
        inputs: Mapping[str, Port],
        output: Port,
        weights: Mapping[str, Tensor],
        reads: list[str],
    ) -> NewModule:
        images = without_prefix("image/", self.hashes)
        inherited = [key for key in weights if key.startswith(PART) and key.endswith(f"/{SEEN}")]
        hashes = [
            self.hashes["groups"],
            self.hashes[f"values/{self.stored.ranked.rank}"],
            *(images[name] for name in reads if name in images),
            *(weights[key] for key in inherited),
        ]
        kept = {key: tensor for key, tensor in weights.items() if key not in inherited}
        entry = Entry(
            architecture=architecture, inputs=dict(inputs), output=output, origin=self.origin
        )
        return NewModule(name, entry, as_bytes({**kept, SEEN: torch.cat(hashes).unique()}))


def _first_step(use: Node) -> Node | None:
    """The network of `network(input)` or `map(network, input)`."""
    network = use.children[0] if use.role is Role.MAP else use
    return network if network.reads_images else None


def _modules(networks: list[Node]) -> list[str]:
    return sorted({module_name(n.name or "") for n in networks if n.role is Role.TRAINED_MODULE})


def _unlabelled_port(type_: str, task: str, weights: Mapping[str, Tensor]) -> Port:
    """An output that no label defined. Only modules trained on these weights' output match it."""
    return Port(
        type=type_, meaning=f"features for {task} ({sha256(as_bytes(weights)).hexdigest()[:8]})"
    )
