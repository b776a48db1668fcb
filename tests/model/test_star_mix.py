import pytest

from starcast.model.errors import ParameterError
from starcast.model.star_mix import normalize_star_mix


@pytest.mark.parametrize("first_value", [0, -1, float("inf"), 10**400], ids=lambda x: str(x)[:5])
def test_normalize_star_mix_rejects_out_of_range_value(first_value):
    with pytest.raises(ParameterError, match="must be 5 positive numbers"):
        normalize_star_mix([first_value, 1, 1, 1, 1])
