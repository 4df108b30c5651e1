"""The task file's format."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from houdini.common.choices import METHODS
from houdini.errors import HoudiniError, suggestion
from houdini.language.scope import item_name
from houdini.outcomes.protocol import OutcomeType
from houdini.outcomes.registry import OUTCOME_TYPES, outcome_type_of
from houdini.tasks.spec.declaration import COLLECTIONS, INPUT_ITEMS, SCALARS, Declaration, Declared
from houdini.tasks.spec.settings import CauseSettings, SearchSettings, Section, TrainingSettings
from houdini.tasks.tables.formats import FILE_COLUMN
from houdini.tasks.tables.text import known_encoding

FORMAT = 1


class DataSection(Section):
    """The `[data]` section: the table, and its environments, groups and split."""

    table: str | Annotated[tuple[str, ...], Field(min_length=1)]
    """A table, or a list with one for each environment."""
    sheet: str | None = None
    """Which sheet of a workbook. By default, the visible one with most of the task's columns."""
    environment: str | None = None
    """The column that names each row's site or experiment."""
    controls: Annotated[tuple[str, ...], Field(max_length=2)] = ()
    """In its place, one or two columns whose strata are environments for training, and certify
    nothing. A number's strata are its outer quarters, and an Ordinal's its two ends."""
    group: str | None = None
    """A column such as a patient's identifier. Its rows share a split, and count as dependent."""
    split: str | tuple[float, ...] = (0.6, 0.2, 0.2)
    """Training, validation and test shares, or a column of `train`, `validation` and `test`."""
    decimal: Literal[".", ","] | None = None
    """`"."` or `","`. By default it is found from the data."""
    encoding: str | None = None
    """That of a text file which is not Unicode. By default, Windows-1252."""
    hide: tuple[str, ...] = ()
    """Inputs or visible variables to leave out, as if they had not been recorded."""
    as_is: tuple[str, ...] = ()
    """Columns whose odd-looking numbers are real."""
    environment_share: Annotated[float, Field(ge=0, le=1, strict=True)] = 1.0
    """The share of the environments to tell apart. The others count as one."""

    @model_validator(mode="before")
    @classmethod
    def _each_file_is_an_environment(cls, given: Any) -> Any:
        tables = given.get("table") if isinstance(given, dict) else None
        is_several = isinstance(tables, list | tuple) and len(tables) > 1
        if is_several and not (given.get("environment") or given.get("controls")):
            return given | {"environment": FILE_COLUMN}
        return given

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table,) if isinstance(self.table, str) else self.table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.environment and self.controls:
            raise ValueError("both environment and controls are given. Keep one of them.")
        if len(set(self.controls)) < len(self.controls):
            raise ValueError("controls names one column twice. Name it once.")
        try:
            known_encoding(self.encoding or "utf-8")
        except HoudiniError as error:
            raise ValueError(error) from None
        shares = self.split
        if not isinstance(shares, str) and not (
            len(shares) == 3 and min(shares[:2]) > 0 <= shares[2] and abs(sum(shares) - 1) < 1e-6
        ):
            raise ValueError(
                "split needs training, validation and test shares that add up to 1, such as "
                "[0.6, 0.2, 0.2], or the name of a column."
            )
        return self


class TaskFile(Section):
    """The validated contents of a task file, with one field for each section."""

    format: int = FORMAT
    data: DataSection
    inputs: Annotated[dict[str, Declared], Field(min_length=1)]
    outcome: Annotated[dict[str, Declared], Field(min_length=1, max_length=1)]
    search: SearchSettings = SearchSettings()
    training: TrainingSettings = TrainingSettings()
    causes: CauseSettings = CauseSettings()

    @property
    def outcome_name(self) -> str:
        return next(iter(self.outcome))

    @property
    def target(self) -> Declaration:
        """The outcome's declaration."""
        return self.outcome[self.outcome_name]

    @property
    def outcome_type(self) -> type[OutcomeType]:
        """The outcome type of the outcome or, for a list or a graph, of its items."""
        found = outcome_type_of(self.target)
        assert found is not None
        return found

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        if self.target.kind == "Graph":
            return ()  # the outcome is an attribute of the input graph's nodes
        return tuple(name for name, _ in self.outcome_type.columns(self.outcome_name, self.target))

    @property
    def images(self) -> dict[str, Declaration]:
        return {name: input_ for name, input_ in self.inputs.items() if input_.kind == "Image"}

    @property
    def structures(self) -> dict[str, Declaration]:
        """The inputs that are lists, bags, graphs or tensors."""
        return {
            name: input_
            for name, input_ in self.inputs.items()
            if input_.kind in (*COLLECTIONS, "Tensor")
        }

    @property
    def bags(self) -> dict[str, Declaration]:
        """The bags of images or tensors."""
        return {name: input_ for name, input_ in self.inputs.items() if input_.has_kinds}

    @property
    def plain_lists(self) -> dict[str, Declaration]:
        """The lists, bags and graphs whose items a formula can read."""
        return {
            name: input_
            for name, input_ in self.inputs.items()
            if input_.kind in COLLECTIONS and input_.item.name in (*SCALARS, "Record")
        }

    @property
    def visits(self) -> dict[str, Declaration]:
        """The inputs that have a row of a table for each item."""
        return {name: input_ for name, input_ in self.inputs.items() if input_.key is not None}

    @property
    def landmark(self) -> float | None:
        """For a censored outcome, the time by which all visits are known, and its own starts."""
        ends = [input_.until for input_ in self.visits.values() if input_.until is not None]
        return max(ends) if ends and self.target.event else None

    @property
    def scalars(self) -> dict[str, Declaration]:
        """The visible variables and then the plain columns."""
        visible = {name: v for image in self.images.values() for name, v in image.visible.items()}
        return visible | {name: v for name, v in self.inputs.items() if v.kind in SCALARS}

    def without_hidden(self) -> Self:
        """A copy without the variables that `[data] hide` names.

        An image is dropped too if all its visible variables are hidden.
        """
        hidden, inputs = set(self.data.hide), {}
        for name, input_ in self.inputs.items():
            visible = {label: v for label, v in input_.visible.items() if label not in hidden}
            if name not in hidden and (visible or not input_.visible):
                inputs[name] = input_.model_copy(update={"visible": visible})
        remaining = {*inputs, *self.model_copy(update={"inputs": inputs}).scalars}
        causes = {
            **{
                key: tuple(name for name in names if name in remaining)
                for key, names in self.causes.design.items()
            },
            "interventions": {
                environment: v
                for environment, v in self.causes.interventions.items()
                if v in remaining
            },
        }
        return self.model_copy(
            update={
                "inputs": inputs,
                "data": self.data.model_copy(update={"hide": ()}),
                "causes": self.causes.model_copy(update=causes),
                "search": self.search.model_copy(
                    update={
                        key: tuple(n for n in getattr(self.search, key) if n not in hidden)
                        for key in ("include", "increasing", "decreasing")
                    }
                ),
            }
        )

    @model_validator(mode="after")
    def _hidden_variables_exist(self) -> Self:
        known = [*self.inputs, *self.scalars]
        for name in self.data.hide:
            if name not in known:
                hint = suggestion(name, known)
                raise ValueError(f"[data] hide: there is no variable '{name}'. {hint}")
        if not self.without_hidden().inputs:
            raise ValueError("[data] hide: no input is left. Hide fewer.")
        return self

    @model_validator(mode="after")
    def _types_fit_roles(self) -> Self:
        outcome = f"[outcome] {self.outcome_name}"
        if outcome_type_of(self.target) is None or self.target.kind == "Bag":
            raise ValueError(
                f"{outcome}: use {', '.join(OUTCOME_TYPES)}, or a List or Graph of one of the "
                "first four."
            )
        if error := self.outcome_type.declaration_error(self.target):
            raise ValueError(f"{outcome}: {error}")
        for name, input_ in self.inputs.items():
            is_censored = any(v.event for v in (input_, *input_.visible.values()))
            if is_censored or input_.item.name not in INPUT_ITEMS:
                kind = "Survival" if is_censored else input_.kind
                raise ValueError(f"[inputs] {name}: only the outcome can be {kind}. Use Real.")
            if any(v.error for v in (input_, *input_.visible.values(), *input_.fields.values())):
                raise ValueError(f"[inputs] {name}: only the outcome has 'error'. Remove it.")
            if any(v.positive is not None for v in (input_, *input_.visible.values())):
                raise ValueError(f"[inputs] {name}: only the outcome has 'positive'. Use levels.")
            for label, visible in input_.visible.items():
                if visible.kind not in SCALARS:
                    raise ValueError(
                        f"[inputs] {name}.visible.{label}: use Real, Bool, Category or Ordinal."
                    )
        return self

    @model_validator(mode="after")
    def _visits_cannot_leak_survival(self) -> Self:
        for name, input_ in self.visits.items() if self.target.event else ():
            if input_.until is None:
                raise ValueError(
                    f"[inputs] {name}: those who live longer have more visits, which would give "
                    "the outcome away. Give a landmark in the unit of its time, as in "
                    'order = "day", until = 365. Later visits are not read, and time starts then.'
                )
        if len({input_.key for input_ in self.visits.values()}) > 1:
            raise ValueError("[inputs] the tables of visits have different keys. Give them one.")
        return self

    @model_validator(mode="after")
    def _synthesis_has_classes(self) -> Self:
        for name, image in self.images.items():
            read, *others = [*image.visible.values()] or [self.target]
            if image.reader and (others or read.event or read.kind not in SCALARS[1:]):
                raise ValueError(
                    f"[inputs] {name}: analysis by synthesis reads classes. Give the image one "
                    "visible Category or Bool, or none if the outcome is one."
                )
        return self

    @model_validator(mode="after")
    def _per_item_outcome_matches_input(self) -> Self:
        name, kind = self.outcome_name, self.target.kind
        if kind not in COLLECTIONS:
            return self
        (input_name, source), *others = self.inputs.items()
        if self.target.error:
            raise ValueError(f"[outcome] {name}: a {kind} has no 'error'. Remove it.")
        if others or source.kind != kind:
            raise ValueError(
                f"[outcome] {name}: a {kind} outcome has a value for each item of one {kind} "
                "input. Give the task that input alone."
            )
        attributes = {
            (declared.attribute or label).casefold()
            for label, declared in ((input_name, source), (name, self.target))
        }
        if kind == "Graph" and len(attributes) == 1:
            raise ValueError(f"[outcome] {name}: the input has the same attribute. Name another.")
        return self

    @model_validator(mode="after")
    def _directions_name_ordered_variables(self) -> Self:
        for name in (*self.search.increasing, *self.search.decreasing):
            if name not in self.scalars or self.scalars[name].kind == "Category":
                ordered = [n for n, declared in self.scalars.items() if declared.kind != "Category"]
                hint = suggestion(name, ordered)
                raise ValueError(f"[search] there is no ordered variable '{name}'. {hint}")
        return self

    @model_validator(mode="after")
    def _causes_name_variables(self) -> Self:
        named = {**self.causes.design, "interventions": self.causes.interventions.values()}
        for key, names in named.items():
            for name in names:
                is_list = key in ("precede", "follow", "adjust") and name in self.structures
                if name not in self.scalars and not is_list:
                    hint = suggestion(name, self.scalars)
                    raise ValueError(f"[causes] {key}: there is no variable '{name}'. {hint}")
        if {*self.inputs} <= {*self.causes.follow}:
            raise ValueError(
                "[causes] follow: it lists every input. Add one that could be a cause."
            )
        kind = self.target.kind
        is_number = self.outcome_type.is_continuous and kind not in COLLECTIONS
        if METHODS[self.causes.method].is_classical and not is_number:
            raise ValueError(
                f"the {self.causes.method} method needs a Real outcome, and '{self.outcome_name}' "
                f"is {kind}. Use the default method, auto."
            )
        return self

    @model_validator(mode="after")
    def _each_column_has_one_role(self) -> Self:
        roles = [(name, "an input") for name in self.inputs]
        roles += [
            (label, f"visible in {name}")
            for name, input_ in self.inputs.items()
            for label in input_.visible
        ]
        roles += [
            (item_name(name, label), f"a field of {name}")
            for name, input_ in self.inputs.items()
            for label in input_.fields
        ]
        # A long table holds the outcome on each visit's row.
        roles += [
            (label, f"a field of {name}")
            for name, input_ in self.visits.items()
            for label in input_.fields
            if input_.table in (None, *self.data.tables) and label in self.outcome_columns
        ]
        roles += [(name, "part of the outcome") for name in self.outcome_columns]
        roles += [(self.data.environment, "the environment")] if self.data.environment else []
        seen: dict[str, str] = {}
        for name, role in roles:
            if (key := name.strip().casefold()) in seen:
                if seen[key] == role:
                    raise ValueError(f"two inputs are called '{name}', case aside. Rename one.")
                raise ValueError(f"'{name}' is both {seen[key]} and {role}. Give it one role.")
            seen[key] = role
        for name in self.data.controls:
            if name in self.outcome_columns or (name in self.inputs and name not in self.scalars):
                raise ValueError(
                    f"[data] controls: cannot stratify on '{name}'. Use a plain input."
                )
        return self
