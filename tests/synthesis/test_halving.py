"""The schedule of successive halving, with an executor that makes up the losses."""

import math
from collections import Counter

import pytest

import houdini
import shapes
from helpers import space_of, trial
from houdini.language.queries import trains_images
from houdini.runs.checkpoints import Checkpoints
from houdini.synthesis.context import RunContext
from houdini.synthesis.evaluation.ranking import Eligibility, Score
from houdini.synthesis.scheduling.halving import SuccessiveHalving
from houdini.synthesis.scheduling.jobs import JobResult, ProgramResult
from houdini.synthesis.search.strategies import Enumeration
from houdini.synthesis.training.data import encode
from houdini.synthesis.training.hyperparameters import hyperparameters_for
from houdini.tasks.data.dataset import load_dataset

STEPS = 270
SETS = [frozenset({"dose"}), frozenset({"noise"})]


class Scripted:
    """Gives each program the loss that `loss_of` says, and fails it where that is None."""

    def __init__(self, loss_of=len):
        self.loss_of, self.jobs = loss_of, []

    def start(self, context):
        pass

    def map(self, jobs):
        for index, job in enumerate(jobs):
            self.jobs.append(job)
            results = [self.result(text, job.steps) for text in job.programs]
            yield index, JobResult(results, [{}] * len(results))

    def result(self, text, steps):
        if (loss := self.loss_of(text)) is None:
            return ProgramResult(steps=steps, failure="scripted")
        return ProgramResult(steps=steps, score=Score(loss, 0.0, 1, 0, nats=1000 * loss, price=0.0))


def table_task(programs, keep=3, **training):
    return houdini.make_task(
        trial(60),
        {"dose": "Real", "noise": "Real"},
        {"y": "Real"},
        search={"programs": programs, "keep": keep},
        training={"steps": STEPS, **training},
    )


def search(task, executor, tier=lambda reads: 0, deadline=math.inf, folder=None, sets=SETS):
    dataset = load_dataset(task, 0)
    context = RunContext(task, 0, hyperparameters_for(dataset), checkpoints=Checkpoints(folder))
    data = encode(dataset)[1]
    halving = SuccessiveHalving(
        data, lambda p: Eligibility(tier(p.reads)), executor, context, deadline
    )
    return halving.run(Enumeration(space_of(task, sets), 0))


@pytest.mark.parametrize(
    ("programs", "reached"),
    [(20, {30: 10, 90: 7, 270: 3}), (60, {10: 40, 30: 10, 90: 7, 270: 3})],
)
def test_each_round_keeps_a_share_and_trains_it_three_times_as_far(programs, reached):
    result = search(table_task(programs), Scripted())
    assert Counter(candidate.steps for candidate in result.candidates) == reached
    shortest = sorted(len(candidate.text) for candidate in result.candidates)[:3]
    assert [(len(c.text), c.steps) for c in result.finalists] == [(n, STEPS) for n in shortest]


def test_the_papers_preset_trains_every_candidate_to_the_end():
    result = search(table_task(8, preset="paper"), Scripted())
    assert [candidate.steps for candidate in result.candidates] == [STEPS] * 8


def test_programs_that_differ_only_in_their_selections_share_a_job():
    search(table_task(8), executor := Scripted())
    selections = ("filter({dose}, columns)", "filter({noise}, columns)", "columns")
    assert tuple(f"linear({each})" for each in selections) == executor.jobs[0].programs[:3]


def test_the_causal_tier_leads_and_the_most_accurate_is_kept_beside_it():
    result = search(table_task(20, keep=3), Scripted(), tier=lambda reads: int(reads != {"dose"}))
    texts = [candidate.text for candidate in result.finalists]
    on_dose = "(filter({dose}, columns))"
    assert texts == [f"mlp{on_dose}", f"linear{on_dose}", "mlp(columns)"]


def test_a_failed_program_trains_no_further_and_is_never_a_finalist():
    result = search(table_task(20), Scripted(lambda text: None if "mlp" in text else len(text)))
    assert {c.steps for c in result.candidates if c.failure} == {30}
    assert result.finalists
    assert all("mlp" not in candidate.text for candidate in result.finalists)


def test_past_the_deadline_it_stops_as_soon_as_one_program_has_a_score():
    result = search(table_task(20), executor := Scripted(), deadline=0)
    assert (result.timed_out, len(executor.jobs)) == (True, 1)
    assert {candidate.text for candidate in result.finalists} == set(executor.jobs[0].programs)


def test_checkpointed_jobs_are_not_run_again(tmp_path):
    first = search(table_task(12), Scripted(), folder=tmp_path)
    again = search(table_task(12), executor := Scripted(), folder=tmp_path)
    assert executor.jobs == []
    assert [(c.text, c.steps, c.score.loss) for c in again.candidates] == [
        (c.text, c.steps, c.score.loss) for c in first.candidates
    ]


def test_programs_that_train_a_cnn_come_last_with_one_seed_and_a_third_go_on():
    frame = shapes.lists().assign(age=lambda t: t.index % 7)
    inputs = {"images": f"List[{shapes.IMAGE}]", "age": "Real"}
    task = shapes.task(frame, inputs, {"count": "Real"}, {"programs": 9, "image_programs": 3})
    result = search(task, executor := Scripted(), sets=[frozenset({"age"})])
    has_cnn = ["cnn" in job.programs[0] for job in executor.jobs]
    assert has_cnn == sorted(has_cnn)
    slow = [candidate for candidate in result.candidates if trains_images(candidate.program)]
    assert sorted((c.seeds, c.steps) for c in slow) == [(1, 10), (1, 10), (1, 30)]
