"""Fixtures that the Dask tests share."""

import logging
import warnings

import pytest
from distributed import Client, LocalCluster

WORKER_COUNT = 2


@pytest.fixture(scope="module")
def cluster():
    with warnings.catch_warnings(action="ignore"):
        cluster = LocalCluster(
            n_workers=WORKER_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
    yield cluster
    with warnings.catch_warnings(action="ignore"):
        cluster.close()


@pytest.fixture
def client(cluster):
    with warnings.catch_warnings(action="ignore"), Client(cluster) as client:
        client.wait_for_workers(WORKER_COUNT, timeout=120)  # an earlier test may have killed one
        yield client
