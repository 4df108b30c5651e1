"""A run finds a bag's kinds, and uses them in formulas, the verdict and explanations."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import houdini
from houdini.bags import pooling
from houdini.bags.coding import sampled
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.outcomes.real import Real

WITH_REPORTS = True
CENTRES = 6 * np.eye(4, 12)
QUICK = {"steps": 20}


def cohort(rows=450, seed=0, artefact=False):
    """The first kind's share causes y and a marker. The last kind is one site's artefact."""
    rng, bags, shares = np.random.default_rng(seed), [], []
    for site in np.arange(rows) % 3:
        kinds = rng.choice(3, rng.integers(15, 30), p=rng.dirichlet([1 + 2 * site, 2, 2]))
        shares.append((kinds == 0).mean())
        kinds = np.r_[kinds, [3] * rng.integers(2, 9)] if artefact and site == 0 else kinds
        bags.append(rng.normal(CENTRES[kinds]))
    shares = np.array(shares)
    noisy = {"marker": rng.normal(shares, 0.1), "y": rng.normal(4 * shares, 0.3)}
    return pd.DataFrame({"tiles": bags, "site": np.arange(rows) % 3, **noisy, "true": shares})


def task(frame, tiles="Bag[Tensor[12]]", **sections):
    inputs, data = {"tiles": tiles, "marker": "Real"}, {"environment": "site"}
    return houdini.make_task(frame, inputs, {"y": "Real"}, data=data, training=QUICK, **sections)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    declared = task(cohort(artefact=True), causes={"precede": ["tiles"]})
    return houdini.run(declared, tmp_path_factory.mktemp("run"))


def test_the_share_that_causes_the_outcome_is_certified_and_predicts_alone(run):
    (name,) = run.result.causes.certified
    assert run.program().reads == [name]
    assert run.program().formula == f"4 * {name}"
    new = cohort(30, seed=1, artefact=True)
    assert run.predict(new).prediction.to_numpy() == pytest.approx(4 * new.true, abs=0.01)


def test_one_sites_artefact_is_left_out(run):
    assert [kind.marks_site for kind in run.result.kinds["tiles"].kinds] == [False] * 3 + [True]


def test_all_three_poolings_are_tried_and_no_program_is_moved_by_order_or_repeats(run):
    programs = " ".join(candidate.program for candidate in run.result.search.candidates)
    assert all(name in programs for name in ("mean_pool(mlp, t", "max_pool(", "soft("))
    new = cohort(10, seed=1)
    twice = new.assign(tiles=[np.vstack([bag, bag])[::-1] for bag in new.tiles])
    for rank in range(1, len(run.result.programs) + 1):
        pd.testing.assert_frame_equal(*(run.predict(t, rank=rank) for t in (new, twice)), atol=1e-4)


def test_a_row_without_a_bag_gets_no_prediction(run):
    new = cohort(3, seed=1)
    new.loc[1, "tiles"] = None
    assert run.predict(new).prediction.isna().tolist() == [False, True, False]


def test_new_rows_are_scored_and_a_share_can_be_set(run):
    new, (name,) = cohort(90, seed=1), run.result.causes.certified
    assert run.score(new).overall.rows == 90
    assert run.whatif(new, {name: 0.6}, {name: 0.4}).contrasts[0].effect == pytest.approx(
        0.8, abs=0.1
    )


def test_the_causes_alone_have_the_runs_kinds(run):
    causes = houdini.find_causes(task(cohort(artefact=True)), precede=["tiles"])
    assert causes.certified == run.result.causes.certified


def test_labelled_kinds_have_their_names_and_items_are_mapped(tmp_path):
    frame, rng = cohort(150), np.random.default_rng(0)
    (tmp_path / "labelled").mkdir()
    for name, centre in zip(("tumour", "stroma", "fat"), CENTRES, strict=False):
        np.save(tmp_path / "labelled" / f"{name}.npy", rng.normal(centre, 1, (30, 12)))
    for row, bag in enumerate(frame.tiles):
        places = 256 * np.column_stack(np.divmod(np.arange(len(bag)), 5))
        np.savez(tmp_path / f"patient{row}.npz", features=bag, coords=places)
    frame["tiles"] = [f"patient{row}" for row in frame.index]
    declared = {
        "type": "Bag[Tensor[12]]",
        "path": f"{tmp_path}/{{}}.npz",
        "kinds": f"{tmp_path}/labelled",
    }
    search = {"program": "4 * share(tiles = kind tumour)"}
    run = houdini.run(task(frame, declared, search=search), tmp_path / "run")
    assert run.predict(frame).prediction.to_numpy() == pytest.approx(4 * frame.true, abs=0.25)
    assert ".npz" in (run.folder / "private.html").read_text()
    assert "patient1" not in (run.folder / "report.html").read_text()
    explained = run.explain(frame.head(9), rows=[2]).bag
    assert explained.weights["tumour"] - explained.weights["fat"] == pytest.approx(4)
    assert len(explained.maps) == 1
    items = pd.read_csv(run.folder / "explanation" / "items.csv")
    shares = (items.kind == "tumour").groupby(items.iloc[:, 0]).mean()
    assert shares.to_numpy() == pytest.approx(frame.true[:9], abs=0.05)


def test_images_are_sorted_by_their_textures_and_shown_in_private(tmp_path):
    rng = np.random.default_rng(0)
    stripes = np.tile(np.arange(8) % 2 * 150, (8, 1))
    kinds = [rng.random(8) < share for share in rng.random(100)]
    bags = [
        [(rng.integers(100, size=(8, 8)) + stripes * k).astype("u1") for k in own] for own in kinds
    ]
    frame = pd.DataFrame({"spots": bags, "y": rng.normal(np.mean(kinds, axis=1), 0.02)})
    inputs = {"spots": "Bag[Image[1, 8, 8]]"}
    run = houdini.run(houdini.make_task(frame, inputs, {"y": "Real"}, training=QUICK), tmp_path)
    assert run.predict(frame).prediction.to_numpy() == pytest.approx(np.mean(kinds, 1), abs=0.03)
    assert "data:image/png" in (tmp_path / "private.html").read_text()
    assert "data:image/png" not in (tmp_path / "report.html").read_text()


def test_what_no_kind_catches_goes_to_a_pooled_score_which_is_no_formula(tmp_path):
    rng = np.random.default_rng(0)
    bags = [rng.normal(rng.normal(size=10), 1, (8, 10)) for _ in range(200)]
    frame = pd.DataFrame({"tiles": bags, "y": [rng.normal(bag.mean(), 0.02) for bag in bags]})
    declared = houdini.make_task(frame, {"tiles": "Bag[Tensor[10]]"}, {"y": "Real"}, training=QUICK)
    run = houdini.run(declared, tmp_path)
    assert ("pooled_tiles" in run.program().reads, run.program().formula) == (True, None)
    assert "pooled_tiles" not in run.result.causes.p_values
    assert np.corrcoef(run.predict(frame).prediction, frame.y)[0, 1] > 0.97


def test_the_items_that_networks_read_do_not_depend_on_order_or_repeats():
    items = np.random.default_rng(0).normal(size=(300, 5))
    twice = np.vstack([items, items])[::-1]
    assert (twice[sampled(twice, 100)] == items[sampled(items, 100)].repeat(2, axis=0)).all()


def test_a_held_out_score_is_that_of_a_ridge_regression_without_the_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20, 6))
    outcome = Real(Column("y", "Real", x[:, 0] + rng.normal(size=20)))
    study = Study((), outcome, np.zeros(20, int), ("",), np.arange(20))
    z, y = (x - x.mean(0)) / x.std(0), pooling.outcome_of(study)
    references = []
    for penalty in 6 * pooling._PENALTIES:
        fits = (Ridge(penalty).fit(np.delete(z, n, 0), np.delete(y, n)) for n in range(20))
        references.append([row @ fit.coef_ for row, fit in zip(z, fits, strict=True)])
    assert np.abs(references - pooling.ridge(x, study, 0).held_out).max(axis=1).min() < 1e-9
