"""The 3D network on QM9: python -m benchmarks.equivariant [RUN | throughput | embed]...

A RUN is `two-epochs` or a recipe such as `qm9-gap`. Each is a whole process on one thread, so that
its CPU time holds on a busy machine. Runs are kept in runs/equivariant/.
"""

import json
import sys
import time

from benchmarks.common import ROOT, measure, save_result

FOLDER = ROOT / "runs" / "equivariant"
MOLSTRIDE = [sys.executable, "-m", "molstride"]
RUNS = {"two-epochs": ["model=equivariant", "--epochs", 2]} | {
    f"qm9-{target}": [f"preset=qm9-{target}"] for target in ("gap", "u0_atom", "mu", "r2", "alpha")
}
EMBEDDED_ROWS = 2000


def train(name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    command = [*MOLSTRIDE, "train", "qm9", *RUNS[name], "--threads", 1, "--json"]
    cost = measure([*command, "--out", FOLDER / name, "--force"], log=FOLDER / f"{name}.log")
    metrics = json.loads(cost.stdout)
    return {
        "epochs": metrics["training"]["epochs"],
        "cpu_s": round(cost.cpu_s),
        **{
            f"{part}_mae": {target: round(m["mae"], 5) for target, m in metrics[part].items()}
            for part in ("val", "test")
        },
    }


def embed():
    """The gap's recipe on a sample of its test rows, with RDKit's conformers in place of QM9's."""
    import pandas as pd

    import molstride

    tested = pd.read_csv(FOLDER / "qm9-gap" / "test_predictions.csv")
    tested = tested.sample(EMBEDDED_ROWS, random_state=0)
    model = molstride.load_model(FOLDER / "qm9-gap")
    predicted = model.predict(tested.text.tolist(), embed=True)[:, 0]
    made = pd.notna(predicted)
    return {
        "rows": len(tested),
        "embedded": int(made.sum()),
        "gap_mae": {
            "QM9's coordinates": round((tested.gap_pred - tested.gap)[made].abs().mean(), 4),
            "--embed": round((predicted - tested.gap)[made].abs().mean(), 4),
        },
    }


def throughput(rounds=3, batch_size=128):
    """Molecules a CPU-second in training steps. SchNet's batches and neighbours are made before
    the clock starts, and ours after."""
    import numpy as np
    import torch
    from torch_geometric.nn.models import SchNet

    from molstride.batch import make_batch
    from molstride.config.schema import TrainingConfig
    from molstride.data import featurisers, qm9
    from molstride.io.process import tune_process
    from molstride.models.networks import find_network
    from molstride.store.manifest import Shape
    from molstride.training.optimiser import Optimiser

    tune_process()
    torch.set_num_threads(1)
    structures = [r.structure for r in qm9.read_qm9(qm9.TARGETS[:1], limit=4 * batch_size).records]
    batches = np.random.default_rng(0).permutation(len(structures)).reshape(-1, batch_size)
    features = featurisers.featurise(structures, ["positions"]).features
    shape = Shape(atom_features=40, extras=0, per_atom=[False])
    ours = find_network("equivariant").build({}, shape)
    muon = Optimiser(ours, TrainingConfig(learning_rate=1e-3, weight_decay=0.05))

    def our_step(rows):
        batch = make_batch(features, "positions", rows, np.zeros((len(rows), 0)))
        ours(batch.to("cpu")).abs().mean().backward()
        muon.step(1, 1.0)

    def ready(rows):
        z, pos = zip(*(qm9.atoms(*structures[row].in_qm9) for row in rows), strict=True)
        owner = torch.repeat_interleave(torch.tensor([len(each) for each in z]))
        pos = torch.tensor(np.concatenate(pos)).float()
        distance = torch.cdist(pos, pos)
        near = ((distance < 10) & (owner == owner[:, None])).fill_diagonal_(False)
        return torch.tensor(np.concatenate(z)), pos, owner, (near.nonzero().T, distance[near])

    schnet = SchNet(interaction_graph=lambda pos, batch: None)
    adam = torch.optim.Adam(schnet.parameters())

    def schnet_step(inputs):
        schnet.interaction_graph = lambda pos, batch: inputs[3]
        adam.zero_grad()
        schnet(*inputs[:3]).abs().mean().backward()
        adam.step()

    work = {"equivariant": (our_step, batches), "SchNet": (schnet_step, [*map(ready, batches)])}
    rates = dict.fromkeys(work, 0)
    for name, (step, inputs) in [*work.items()] * rounds:
        started = time.process_time()
        for each in inputs:
            step(each)
        rates[name] = max(rates[name], round(len(structures) / (time.process_time() - started)))
    return rates


if __name__ == "__main__":
    for chosen in sys.argv[1:] or [*RUNS, "throughput", "embed"]:
        outcome = (
            train(chosen)
            if chosen in RUNS
            else {"embed": embed, "throughput": throughput}[chosen]()
        )
        print(chosen, outcome, flush=True)
        save_result("equivariant", {chosen: outcome})
