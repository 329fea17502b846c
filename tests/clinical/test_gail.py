import pytest

from fourview.clinical.gail import five_year_risk, relative_risk

AVERAGE = {"menarche_age": 13, "first_birth_age": 27}
HIGHEST = {"menarche_age": 11, "first_birth_age": 30, "relatives_with_breast_cancer": 3}


@pytest.mark.parametrize(
    ("features", "under_50", "from_50", "percent"),
    [
        ({"age": 35}, 1, 1, 0.1907),
        ({"age": 35, "menarche_age": 14, "first_birth_age": 19, "atypia": 0}, 1, 1, 0.1907),
        ({"age": 45, **AVERAGE}, 1.7011, 1.7011, 0.9095),
        ({"age": 45, "menarche_age": 12, "parity": 0}, 1.7011, 1.7011, 0.9095),
        (
            {"age": 48, **AVERAGE, "biopsies": 1, "atypia": 0, "family_history": 1},
            *(4.7809, 3.5844, 2.3648),
        ),
        ({"age": 60, **HIGHEST, "biopsies": 4, "atypia": 1}, 26.3904, 14.8339, 13.0849),
    ],
)
def test_check_values(features, under_50, from_50, percent):
    assert relative_risk(features, 49) == pytest.approx(under_50, abs=5e-5)
    assert relative_risk(features, 50) == pytest.approx(from_50, abs=5e-5)
    assert 100 * five_year_risk(features) == pytest.approx(percent, abs=5e-5)


@pytest.mark.parametrize("features", [{}, {"age": 19.9}, {"age": 86}, {"age": 60, "sex": "M"}])
def test_no_risk_outside_the_model(features):
    assert five_year_risk(features) is None


def test_every_race_gets_the_one_model_whose_rates_are_known():
    assert five_year_risk({"age": 85.9, "race": "black"}) == five_year_risk({"age": 85}) > 0
