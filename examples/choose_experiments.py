"""Active ICP chooses experiments on a simulated greenhouse until it knows what drives growth."""

import numpy as np
import pandas as pd

import houdini

rng = np.random.default_rng(0)


def greenhouse(raised: str | None = None, plants: int = 400) -> pd.DataFrame:
    def own(name: str) -> np.ndarray:
        return rng.normal(size=plants) + 3 * (name == raised)

    light, water, music = own("light"), own("water"), own("music")
    growth = np.tanh(light) + 0.6 * water + rng.normal(0, 0.5, plants)
    shade = growth + own("shade")
    return pd.DataFrame(
        {"light": light, "water": water, "music": music, "shade": shade, "growth": growth}
    )


campaign = houdini.active_icp(greenhouse(), "growth", experiment=greenhouse)
for variable, certified in zip(campaign.interventions, campaign.certified, strict=True):
    print(f"After raising {variable}, certified: {', '.join(certified) or 'nothing'}")
