import pytest

from dynupdate.errors import InputError
from dynupdate.study.workers import Workers


@pytest.mark.parametrize(
    "address",
    ["tcp://dask.example:8786", "dask.example:8786", "ws://192.0.2.1:80", "127.0.0.1.example:1", "tcp://[", ":8786"],
)
def test_patients_are_not_sent_to_another_machine_unencrypted(address):
    with pytest.raises(InputError, match="unencrypted"):
        Workers(cluster=address)
    assert Workers(cluster=address, simulated=True).cluster == address


@pytest.mark.parametrize("address", ["tls://dask.example:8786", "tcp://127.0.0.1:1", "localhost:1", "tcp://[::1]:1"])
def test_tls_and_this_machine_are_allowed(address):
    assert Workers(cluster=address).cluster == address
