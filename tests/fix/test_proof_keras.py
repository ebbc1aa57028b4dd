"""The proof sees through `fit` and `tf.function`."""

import pytest

from fix.editing import subject
from hotloop.fix.proof import NotProved

FIT = "model.fit(x, y, verbose=0)"
TWO_STEPS = (
    "for half in np.random.permutation(len(x)).reshape(2, 32):\n            model.train_on_batch(x[half], y[half])"
)


def test_fit_on_64_rows_is_two_steps_and_not_one(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    with subject("keras_dqn.py", tmp_path) as dqn:
        proof = dqn.prove((FIT, TWO_STEPS))
        assert {"losses", "gradients", "weights", "target networks", "optimizer state"} <= set(proof.agreement.compared)
        with pytest.raises(NotProved, match="made 1 update by step 65, where the original has made 2"):
            dqn.prove((FIT, "model.train_on_batch(x, y)"))


def test_a_compiled_tape_is_compared_with_an_eager_one(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    compiled = ("def learn", "@tf.function\ndef learn")
    with subject("tape_critic.py", tmp_path) as critic:
        proof = critic.prove(compiled, ("0.99 * old + 0.01 * new", "0.01 * new + 0.99 * old"))
        assert {"losses", "weights", "target networks", "optimizer state"} <= set(proof.agreement.compared)
        with pytest.raises(NotProved, match="the losses differ"):
            critic.prove(compiled, ("alive * ", ""))
