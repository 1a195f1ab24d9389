import json

import numpy as np
import pytest
from rdkit import Chem

import molstride
from tests.fixtures.make_models import STORED

PREDICTIONS = json.loads((STORED / "predictions.json").read_text())


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_version_1_model_of_each_kind_predicts_the_same(name):
    molecules = list(Chem.SDMolSupplier(str(STORED / "molecules.sdf"), removeHs=False))
    # A rounded activation can fall either way on another processor.
    slack = 100 if name.startswith("int8") else 1
    predicted = molstride.load_model(STORED / name).predict(molecules)
    np.testing.assert_allclose(predicted, PREDICTIONS[name], 1e-6 * slack, 2e-4 * slack)
