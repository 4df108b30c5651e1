from copy import deepcopy

import numpy as np
import pytest
import torch

import houdini
import shapes
from houdini.common.backbones import BUILT_IN
from houdini.library.modules.backbones import Backbone, DropConnect

PRETRAINED = "timm/resnet18.a1_in1k"


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_backbone_takes_small_grey_and_uneven_colour_images(name):
    for shape in ((1, 6, 6), (3, 33, 47)):
        network = Backbone(name, shape, 5, pretrained=False)
        scores = network(torch.rand(2, *shape))
        assert scores.shape == (2, 5)
    scores.square().sum().backward()
    assert next(network.parameters()).grad.abs().sum() > 0


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_backbone_trains_on_one_tiny_image(name):
    network = Backbone(name, (1, 2, 2), 1, pretrained=False)
    network(torch.rand(1, 1, 2, 2)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("name", "shape", "size"),
    [
        ("inception_v3", (1, 28, 200), (128, 200)),
        ("inception_v3", (3, 75, 80), (75, 80)),  # it takes this size, as stored runs rely on
        ("test_resnet", (1, 28, 40), (32, 40)),
        ("test_vit", (1, 28, 28), (160, 160)),
    ],
)
def test_a_timm_backbone_enlarges_only_images_that_it_cannot_take(name, shape, size):
    pytest.importorskip("timm")
    network = Backbone(f"timm/{name}", shape, 5, pretrained=False)
    assert network.features[0].size == size
    assert network(torch.rand(1, *shape)).shape == (1, 5)


def test_dropconnect_has_the_moments_of_dropping_half_the_weights():
    torch.manual_seed(0)
    layer, x = DropConnect(40, 1), torch.rand(40)
    masks = 2.0 * (torch.rand(20_000, 40) < 0.5)
    exact, drawn = (masks * layer.weight) @ x + layer.bias, layer(x.expand(20_000, -1))
    assert drawn.std().item() == pytest.approx(exact.std().item(), rel=0.03)
    assert layer.eval()(x).item() == pytest.approx(exact.mean().item(), abs=0.01)


@pytest.mark.verify
def test_a_pretrained_backbone_has_the_published_weights_and_its_run_needs_no_hub(
    tmp_path, monkeypatch
):
    timm = pytest.importorskip("timm")
    try:
        ours = Backbone(PRETRAINED, (3, 64, 64), 1, pretrained=True).eval()
    except houdini.HoudiniError as error:
        pytest.skip(str(error))
    published = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    pixels, config = torch.rand(2, 3, 64, 64), published.pretrained_cfg
    mean, spread = (torch.tensor(config[key])[:, None, None] for key in ("mean", "std"))
    assert torch.allclose(ours.features(pixels), published((pixels - mean) / spread), atol=1e-4)

    frame = shapes.singles(40)
    training = {"backbone": PRETRAINED, "image_steps": 2, "batch_size": 8}
    run = houdini.run(
        shapes.recognising(frame, training=training), tmp_path / "run", library=tmp_path / "library"
    )
    create = timm.create_model

    def offline(name, pretrained, **options):
        assert not pretrained
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", offline)
    reuse = shapes.recognising(frame, search={"program": "@is_first(image)"})
    again = houdini.run(reuse, tmp_path / "again", library=tmp_path / "library")
    assert np.allclose(
        again.predict(frame).probability_True, run.predict(frame).probability_True, atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [("resnet5", "Did you mean 'resnet50'"), ("timm/hf-hub:x/y", "there is no backbone")],
)
def test_an_unknown_backbone_is_refused_with_the_task(name, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        shapes.recognising(training={"backbone": name})


def test_a_frozen_backbone_trains_only_its_last_layer_and_reads_each_image_once():
    backbone, pixels = Backbone("small", (1, 6, 6), 1, False, frozen=True), torch.rand(5, 1, 6, 6)
    before, read = deepcopy(backbone).eval(), []
    backbone.features.register_forward_hook(lambda _, inputs, __: read.append(len(inputs[0])))
    backbone.train()(pixels[:3])
    scores = backbone.train()(pixels)
    assert read == [3, 2]
    assert torch.allclose(scores, before(pixels), atol=1e-6)
    assert {n for n, p in backbone.named_parameters() if p.requires_grad} == {
        "last.weight",
        "last.bias",
    }
    with pytest.raises(houdini.HoudiniError, match="needs a pretrained one"):
        shapes.recognising(training={"freeze_backbone": True})
