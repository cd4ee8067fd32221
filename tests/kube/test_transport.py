from placement.kube import read, transport
from placement.kube.resources import RESOURCES


def test_the_pool_keeps_a_socket_for_each_kind_that_a_sync_reads_at_once():
    assert len(RESOURCES) + read.MOST_ADDED_KINDS <= transport._POOL_SIZE
