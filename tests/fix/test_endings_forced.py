import pytest

from hotloop_recorder.witness.episodes import Endings


@pytest.mark.parametrize("warm_up", [1, 10, 35, 1000])
def test_the_first_step_of_learning_terminates_so_that_the_shortest_proof_sees_an_ending(warm_up):
    endings = Endings()
    results = [endings.force((0, 1.0, False, False, {}), step, step > warm_up) for step in range(1, warm_up + 22)]
    assert results[warm_up][2:4] == (True, False)
    assert [at for at, result in enumerate(results[warm_up:]) if any(result[2:4])] == [0, 10, 20]
