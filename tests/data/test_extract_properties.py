from datetime import date, timedelta

from hypothesis import given
from hypothesis import strategies as st

from tests.extracts import Registry


def arrivals(days):
    rows = (f"{number},{day},{number % 2},{40 + number % 30},female\n" for number, day in enumerate(days))
    return "id,date,outcome,age,sex\n" + "".join(rows)


@given(clinics=st.integers(12, 120), days_apart=st.integers(1, 40), patients_each=st.integers(1, 50))
def test_a_steady_registry_reaches_its_last_row_and_no_mistyped_year(
    tmp_path_factory, clinics, days_apart, patients_each
):
    """Every clinic is full, the last one too, so each example has one right answer."""
    days = [date(2001, 2, 3) + timedelta(clinic * days_apart) for clinic in range(clinics)]
    steady, mistyped = days[::-1] * patients_each, days[-1] + timedelta(3 * 365)
    registry = Registry(tmp_path_factory.mktemp("steady"), data={"followed_until": None})
    assert registry.write(arrivals(steady)).read().followed == days[-1]
    assert registry.write(arrivals([mistyped, *steady])).read().followed == days[-1]
