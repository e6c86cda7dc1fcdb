import multiprocessing
import os
import time
from concurrent.futures import BrokenExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pancreasnav as pn
from pancreasnav.parallel import cluster_workers, run_tasks


def test_results_come_in_order_with_progress():
    seen = []
    with pn.local_workers(2) as executor:
        assert run_tasks(abs, [-3, 2, -1], "sizes", executor, lambda *step: seen.append(step)) == [3, 2, 1]
    assert seen == [("sizes", done, 3) for done in range(4)]


def test_workers_use_one_thread_each_and_leave_this_process_as_it_was(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "16")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with pn.local_workers(1) as executor:
        assert run_tasks(os.getenv, ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "", executor) == ["1", "1"]
    assert (os.getenv("OPENBLAS_NUM_THREADS"), os.getenv("OMP_NUM_THREADS")) == ("16", None)


def test_work_in_this_process_uses_one_blas_thread_and_gives_the_rest_back():
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    run_tasks(threads, [0], "loading")
    with threadpool_limits(2, "blas"):
        assert run_tasks(threads, [0], "counting") == [{1}]
        assert threads() == {2}


def test_cancelling_ends_busy_workers():
    def cancel(stage, done, total):
        if done:
            raise KeyboardInterrupt

    before = set(multiprocessing.active_children())
    with pytest.raises(KeyboardInterrupt), pn.local_workers(2) as executor:
        run_tasks(time.sleep, [0, 600, 600], "waiting", executor, cancel)
    assert set(multiprocessing.active_children()) <= before


def test_a_killed_worker_ends_the_run():
    with pytest.raises(BrokenExecutor), pn.local_workers(1) as executor:
        run_tasks(os._exit, [9], "dying", executor)


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        yield cluster


def test_a_cluster_without_workers_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("pancreasnav.parallel._WAIT_FOR_WORKERS_S", 0.1)
    with pytest.raises(pn.InputError, match="no workers"), cluster_workers(cluster.scheduler_address):
        pytest.fail("the tasks would wait for ever")


def test_a_lost_scheduler_ends_the_run(cluster):
    def lose(stage, done, total):
        if done == 1:
            cluster.close()

    cluster.scale(1)
    with (
        pytest.raises(pn.InputError, match="was lost"),
        cluster_workers(cluster.scheduler_address) as executor,
    ):
        run_tasks(time.sleep, [0.02] * 100, "waiting", executor, lose)


def test_a_task_that_kills_every_worker_ends_the_run_as_it_does_locally(cluster):
    from distributed import KilledWorker

    cluster.scale(1)
    with pytest.raises(BrokenExecutor), cluster_workers(cluster.scheduler_address):
        raise KilledWorker("a task", None, 3)
