"""Real model files of a known quality that run without torch."""

from dataclasses import replace

import pytest

from molstride.prefixes import with_prefix
from molstride.store.model_file import ModelFile, read_model, save_model


def train_kernel(data, folder, /, **settings):
    """Train on `data`, and keep the fingerprint kernel alone."""
    import molstride

    quick = {
        "training": {"data_path": data, "model_dir": folder, "epochs": 1, "threads": 1},
        "model": {"hidden_dim": 8, "num_layers": 1},
        "kernel.enable": True,
    }
    path = molstride.train(quick | settings).model_path
    file = read_model(path)
    index, kernel = next((i, m) for i, m in enumerate(file.manifest.members) if m.kind == "kernel")
    alone = kernel.model_copy(update={"weights": (1.0,) * len(kernel.weights)})
    of_the_blend = ("members.", "calibration.")
    arrays = {name: a for name, a in file.arrays.items() if not name.startswith(of_the_blend)}
    arrays |= with_prefix("members.0.", file.member_arrays(index))
    save_model(path, ModelFile(file.manifest.model_copy(update={"members": (alone,)}), arrays))
    return path


def variant(source, path, bias=0.0, times=1.0, **target):
    """A copy that predicts (old + bias) * times, with other fields in each target."""
    file = read_model(source)
    arrays = dict(file.arrays)
    arrays["scaling.mean"] = arrays["scaling.mean"] + bias
    for name in ("scaling.mean", "scaling.scale", "scaling.offsets"):
        arrays[name] = arrays[name] * times
    targets = tuple(replace(each, **target) for each in file.manifest.targets)
    means = tuple(mean * times for mean in file.manifest.label_means)
    manifest = file.manifest.model_copy(update={"targets": targets, "label_means": means})
    save_model(path, ModelFile(manifest, arrays))
    return path


@pytest.fixture(scope="session")
def good(toy_csv, tmp_path_factory):
    """A kernel for `y` of `toy_csv`, in kcal/mol."""
    return train_kernel(
        toy_csv, tmp_path_factory.mktemp("good"), **{"data.units": {"y": "kcal/mol"}}
    )
