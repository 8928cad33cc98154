import time

import pytest

from textent_dist.kernels.cpu.team import END, FIRST, Team, take


@pytest.fixture(params=[1, 2, 5])
def team(request):
    team = Team(request.param)
    yield team
    team.close()


def test_each_task_runs_once_and_has_ended_on_return(team):
    for tasks in [0, 1, 2, 7, 30] * 5:
        ended = []
        team.run_tasks(lambda task, ended=ended: (time.sleep(task % 3 * 1e-3), ended.append(task)), tasks)
        assert sorted(ended) == list(range(tasks))


def test_a_failure_on_any_thread_reaches_the_caller(team):
    with pytest.raises(ZeroDivisionError):
        team.run_tasks(lambda task: (time.sleep(0.01), 1 / (task - 1)), 4)


def test_a_started_job_runs_beside_later_ones_and_has_ended_once_joined(team):
    ended = []

    def slow(worker_state):
        while take(worker_state):
            time.sleep(0.002)
            ended.extend(range(worker_state[FIRST], worker_state[END]))

    for _ in range(5):
        job, others = team.start(slow, 20, 7), []
        for _ in range(3):
            team.run_tasks(others.append, 2)
        team.join(job)
        assert sorted(ended) == list(range(20)) and sorted(others) == [0, 0, 0, 1, 1, 1]
        ended.clear()
