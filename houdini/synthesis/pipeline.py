"""The stages of a run, in order. Each takes values and returns new ones."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from houdini.common.choices import STRATEGIES, imported
from houdini.common.output.staging import final_place
from houdini.common.progress import Interrupted, Progress, Stopwatch
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check
from houdini.language.queries import is_formula
from houdini.language.scope import Scope
from houdini.library.devices import resolve_device
from houdini.library.store.folder import Store
from houdini.runs.checkpoints import RunKey, start_or_resume
from houdini.runs.diagnostics import Provenance
from houdini.runs.folder import RunFolder
from houdini.runs.ports import ports_of
from houdini.runs.provenance import provenance_of
from houdini.runs.result import UNDEFINED, Result
from houdini.synthesis.answer.conclusion import conclude
from houdini.synthesis.causes.analysis import analyse, check_interventions
from houdini.synthesis.causes.gradient_norms import measure_gradients
from houdini.synthesis.causes.guidance import CausalGuidance, repeat_counts
from houdini.synthesis.causes.unused_columns import check_unused_columns
from houdini.synthesis.causes.verdict import final_verdict
from houdini.synthesis.context import RunContext
from houdini.synthesis.diagnostics import compute_diagnostics
from houdini.synthesis.evaluation.comparators import fit_comparators, performance_on_test_rows
from houdini.synthesis.finalists import finalists_of
from houdini.synthesis.formula_search.proposals import propose_formulas
from houdini.synthesis.formula_search.records import FEW_ROWS, FormulaQuery, ProposedFormula
from houdini.synthesis.perception.bags import galleries_of, with_coded_bags, with_kinds_described
from houdini.synthesis.perception.checks import checked_for_shortcuts
from houdini.synthesis.perception.pretraining import perceive
from houdini.synthesis.perception.protocol import FittedEncoder
from houdini.synthesis.saving import baseline_hazards, completed_model, save_run, training_hashes
from houdini.synthesis.scheduling.candidates import Candidate, SearchResult
from houdini.synthesis.scheduling.executors import Executor
from houdini.synthesis.scheduling.halving import SuccessiveHalving
from houdini.synthesis.scheduling.options import RunOptions
from houdini.synthesis.search.enumeration import ANYTHING
from houdini.synthesis.search.space import LibraryComponents, SearchSpace
from houdini.synthesis.search.strategies import Exhausted
from houdini.synthesis.summary import library_summary, summarise, with_answer
from houdini.synthesis.training.data import encode
from houdini.synthesis.training.hyperparameters import hyperparameters_for
from houdini.synthesis.transfer.adapters import adapt_modules
from houdini.synthesis.transfer.leakage import Fingerprints
from houdini.synthesis.transfer.matching import Matches, match_library
from houdini.synthesis.transfer.reuse import LibrarySelection, select_modules
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.splits import Split
from houdini.tasks.spec.task import Task

_FIRST_SHARE = 0.1  # of the budget, for networks beside a formula over lists


def synthesise(
    dataset: Dataset,
    folder: RunFolder,
    store: Store | None,
    seed: int,
    options: RunOptions,
    executor: Executor,
    overwrite: bool,
) -> Result:
    """Search for programs on a data set, rank them, find causes, and stage all in `folder`."""
    given, clock, device = dataset.cohort.task, Stopwatch(), resolve_device(options.device)
    deadline = time.monotonic() + (given.spec.search.time_limit or math.inf)
    provenance = provenance_of(dataset, str(device))
    with clock("bags"):
        dataset, bags = with_coded_bags(dataset, seed, options, executor)
    task, ports = dataset.cohort.task, ports_of(dataset)
    matches = match_library(store, task, ports, options.progress)
    may_reuse = task.spec.training.shortcuts != "remove"
    has_image_modules = task.has_image_primitives or (
        may_reuse and matches.can_read_unlabelled_images(task.spec)
    )
    model, data = encode(dataset, ports, has_image_modules, device)
    check_interventions(dataset.cohort)
    check_unused_columns(dataset.cohort)
    adapted = adapt_modules(matches, model, task)
    context = _start(given, dataset, folder, matches, provenance, seed, options, overwrite)
    context = replace(context, workers=executor)

    with clock("images"):
        perception = perceive(dataset, model, data, matches, context)
        encoders, dataset, model, data, fingerprints, _, _ = perception
        if model.discovered:  # what is left to learn may now be a table
            context = replace(context, hyperparameters=hyperparameters_for(dataset))
    with clock("invariance"):
        analysis = analyse(
            dataset.cohort,
            data.split.non_test,
            context.progress,
            seed,
            context.shared,
            only_guides=len(dataset.split.test) > 0,
        )
    with clock("gradients"):
        gradients = measure_gradients(data, context)
    with clock("probes"):
        if model.discovered:  # which changes the rows that the modules read
            adapted = adapt_modules(matches, model, task)
        selection = select_modules(matches, adapted, model, data, context)
        leaks = _check_leakage(selection, encoders, fingerprints, context.progress)
    with clock("formulas"):
        guidance = CausalGuidance(
            analysis, gradients, data.scope.structured, task.spec.search, perception.features
        )
        space = _search_space(dataset, data.scope, guidance, selection.components)
        readable = guidance.preferred.difference(dataset.cohort.pooled)
        plain = guidance.preferred.union(dataset.cohort.shortcuts)
        sets = list(dict.fromkeys([*guidance.formula_sets(), readable, plain]))
        query = FormulaQuery(sets, guidance.names, perception.rules, straight=guidance.features)
        formulas = propose_formulas(data, space, query, context, deadline)
    with clock("search"):
        for budget in _budgets(space, formulas, bool(bags)):
            halving = SuccessiveHalving(data, guidance.eligibility, executor, context, deadline)
            search = _search(budget, formulas, halving, folder)
            if is_formula(search.finalists[0].program):
                break
    with clock("verdict"):
        verdict = final_verdict(dataset, guidance, context)
        finalists = finalists_of(search, data, space.registry, adapted)
        finalists, images = checked_for_shortcuts(finalists, perception)

    with clock("answer"):
        guidance = CausalGuidance(
            verdict.on_all_rows,
            gradients,
            data.scope.structured,
            task.spec.search,
            perception.features,
        )
        modules = None if store is None else adapted
        answer = conclude(finalists[0], search, dataset, data, space, guidance, context, modules)
    model = completed_model(model, data, finalists, encoders, selection, bags)
    with clock("comparators"):
        comparators, performance = None, None
        if not answer.performance:
            comparators = fit_comparators(dataset, model, data, data.split.train)
            outputs = finalists[0].predictions.mean(dim=0).double().numpy()
            performance = performance_on_test_rows(data, model, comparators, outputs)
        rows = np.arange(len(dataset.cohort))
        if answer.is_refitted or comparators is None:
            comparators = fit_comparators(dataset, model, data, rows, comparators)
    library = library_summary(selection, model, answer.best.candidate, leaks)
    result = summarise(
        dataset, model, data, search, finalists, verdict, library, seed, clock.seconds
    ).model_copy(update={"performance": performance, "images": images})
    result = with_kinds_described(with_answer(result, answer, finalists[1:], data, guidance), bags)
    diagnostics = compute_diagnostics(
        dataset, model, data, finalists, answer.best, verdict.causes, provenance
    ).model_copy(update={"galleries": galleries_of(dataset, bags)})
    lent = finalists  # whose rows a library records
    if answer.is_refitted:
        finalists = [answer.best, *finalists[1:]]
        bags = {name: learnt.refitted for name, learnt in bags.items()}
        hazards = [*baseline_hazards(data, answer.best, rows), *model.hazards[1:]]
        whole = replace(dataset, split=Split(rows, rows[:0], rows[:0]))
        model = model.model_copy(update={"hazards": hazards, "ranges": whole.ranges})
        if result.scored is None:
            fingerprints, lent = Fingerprints(whole, model.ports), finalists
    records = result, model, comparators, diagnostics
    hashes = training_hashes(fingerprints, model, lent, selection)
    save_run(folder.staged, *records, dataset, finalists, encoders, bags, selection, hashes)
    return result


def _start(
    given: Task,
    dataset: Dataset,
    folder: RunFolder,
    matches: Matches,
    provenance: Provenance,
    seed: int,
    options: RunOptions,
    overwrite: bool,
) -> RunContext:
    """Mark the run as under way, or resume an interrupted one."""
    task, progress = dataset.cohort.task, options.progress
    modules = sorted((match.name, match.entry.hash) for match in matches.modules)
    key = RunKey.of(given.spec, provenance.data_hash, seed, modules)
    checkpoints = start_or_resume(folder, key, overwrite, progress)
    shared = options.shared or checkpoints
    return RunContext(task, seed, hyperparameters_for(dataset), progress, checkpoints, shared)


def _check_leakage(
    selection: LibrarySelection,
    encoders: Mapping[str, FittedEncoder],
    fingerprints: Fingerprints,
    progress: Progress,
) -> list[str]:
    """Warn of each module in use that was trained on rows that this task holds out."""
    names = [*(e.origin.module for e in encoders.values() if e.origin), *selection.tried]
    names += [known.module for known in selection.components.known if known.reads]
    warnings = fingerprints.warnings(selection.adapted[name].match for name in names)
    for warning in warnings:
        progress.note(warning)
    return warnings


def _search_space(
    dataset: Dataset, scope: Scope, guidance: CausalGuidance, library: LibraryComponents
) -> SearchSpace:
    task = dataset.cohort.task
    return SearchSpace(
        task.spec.search,
        task.path,
        scope,
        task.sketch(scope, library.registry),
        guidance.input_sets(),
        library,
        repeat_counts(dataset),
        len(dataset.split.train),
        longest=max((int(s.lengths.max()) for s in dataset.cohort.structures.values()), default=0),
    )


def _budgets(
    space: SearchSpace, formulas: Sequence[ProposedFormula], has_bags: bool
) -> list[SearchSpace]:
    """Beside a formula over items, a few networks go first, and the rest only if one beats it."""
    scope, settings = space.scope, space.settings
    reads = check(formulas[0].program, scope, space.registry).reads if formulas else frozenset()
    kinds = (types.item_of(scope.inputs[name]) for name in scope.structured)
    is_read = reads & scope.structured and not any(types.is_a(k, "Image", "Tensor") for k in kinds)
    if not (is_read or (has_bags and formulas)):
        return [space]
    few = settings.model_copy(update={"programs": math.ceil(settings.programs * _FIRST_SHARE)})
    return [replace(space, settings=few), space]


def _search(
    space: SearchSpace,
    formulas: Sequence[ProposedFormula],
    halving: SuccessiveHalving,
    folder: RunFolder,
) -> SearchResult:
    seed = seed_for(halving.context.seed, "strategy")
    # So few rows could not tell whether a network predicts a number better.
    is_number = space.scope.outcome == types.REAL and not space.scope.inputs
    is_tiny = is_number and len(halving.data.inputs) < FEW_ROWS
    is_filled = formulas and (space.sketch != ANYTHING or is_tiny)
    make = Exhausted if is_filled else imported(STRATEGIES[space.settings.strategy])
    strategy = make(space.beside_formulas(len(formulas)), seed)
    typed = [
        Candidate(
            check(f.program, space.scope, space.registry),
            1,
            handicap=f.handicap,
            is_shrunk=f.is_shrunk,
            abbreviation=f.abbreviation,
        )
        for f in formulas
    ]
    try:
        search = halving.run(strategy, typed)
    except KeyboardInterrupt:
        ranking = [(c.text, c.steps, score.loss) for c, score in halving.ranked()]
        raise Interrupted(final_place(folder.path), ranking) from None
    if not search.finalists:
        folder.drop_checkpoints()
        failure = search.candidates[0].failure
        remedy = "Lower learning_rate or batch_size under [training]."
        if failure == UNDEFINED:
            remedy = "Change the formula, or guard that part with if … then … else."
        raise HoudiniError(
            f"{space.source}: every program failed, the first because {failure}. {remedy}"
        )
    return search
