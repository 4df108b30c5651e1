"""Results and settings as published in the ε-ICP paper."""

from typing import NamedTuple

EPSILON_ICP, GROUND_TRUTH, BASELINE = METHODS = ("ε-ICP", "ε-ICP (GT)", "baseline")


class Published(NamedTuple):
    """One method's scores, as the paper reports them."""

    test_error: float
    fid_train_validation: float
    fid_train_test: float


TABLE_2 = {
    ("y0", EPSILON_ICP): Published(2.26, 3.66, 3.98),
    ("y0", GROUND_TRUTH): Published(2.20, 3.81, 4.04),
    ("y0", BASELINE): Published(2.53, 4.05, 4.45),
    ("y1", EPSILON_ICP): Published(3.10, 5.28, 5.45),
    ("y1", GROUND_TRUTH): Published(2.97, 4.81, 5.04),
    ("y1", BASELINE): Published(3.14, 5.57, 5.97),
    ("y2", EPSILON_ICP): Published(4.64, 14.39, 14.51),
    ("y2", GROUND_TRUTH): Published(4.62, 14.07, 15.53),
    ("y2", BASELINE): Published(4.69, 15.24, 18.01),
}
K = {"y0": 1.0, "y1": 8.0, "y2": 8.0}
EQUATION_12 = "mlp(filter(softmax, {}))"
RUNNERS_UP = {"mlp(mlp({}))": Published(2.46, 3.62, 4.01), "mlp({})": Published(2.44, 4.72, 6.50)}
HIDDEN = (("digit",), ("digit", "occupation"), ("income",), ("income", "rotation"))
SHARES = (0.8, 0.6, 0.4)
BACKBONES = ("dropconnect", "resnet50", "mobilenetv2", "shufflenetv2")
