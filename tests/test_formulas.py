"""Formulas: a design is rebuilt as it was fitted, labels stay labels, and a name is a column if there is one."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesest as be

pytestmark = pytest.mark.usefixtures("newton_alone")
ROWS = 24
_rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": _rng.uniform(1, 5, ROWS),
        "x": _rng.uniform(1, 3, ROWS),
        "z": _rng.uniform(10, 90, ROWS),
        "g": list("abc") * 8,
    }
)
Y, X, Z = (DATA[name].to_numpy() for name in "yxz")
B, C = (DATA["g"].eq(level).to_numpy() for level in "bc")


def fitted(formula, data=DATA, family=be.LinearRegression, **options):
    return family(formula, **options).fit(data, estimators="ml")


def least_squares(*columns, y=Y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]


def curve(fit, new=None):
    return fit.predict(new, "ml")["mean"].to_numpy()


def terms(fit):
    return list(fit.ml["coef"].index)


def reloaded(fit, folder):
    fit.save(folder / "fit.nc")
    return be.load(folder / "fit.nc")


def scaled(x):
    return (x - x.mean()) / x.std(ddof=1)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(center(x) * center(x))", (X - X.mean()) ** 2),
        ("I(scale(center(x)**2) * center(x))", scaled((X - X.mean()) ** 2) * (X - X.mean())),
        ("{scale(x) * scale(z) + scale(x)}", scaled(X) * scaled(Z) + scaled(X)),
        ("center(x * (g == 'b'))", X * B - (X * B).mean()),
        ("I((x > 2) + (z > 50))", np.add(X > 2, Z > 50, dtype=float)),
        ("I(1.5 < x < 2.5)", np.abs(X - 2) < 0.5),
        ("I(2 * x^2 + z)", 2 * X**2 + Z),
    ],
)
def test_some_rows_are_predicted_as_they_were_fitted(term, column, tmp_path):
    fit, (intercept, slope) = fitted(f"y ~ {term}"), least_squares(column)
    for each in (fit, pickle.loads(pickle.dumps(fit)), reloaded(fit, tmp_path)):
        assert curve(each, DATA[:2]) == pytest.approx(intercept + slope * column[:2])


NAMES = st.sampled_from(
    ["chg $", "chg %", "chg__", "pi", "log", "scale", "C", "Sum", "np", "1", "0", "m^2", "in"]
)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(NAMES | st.text("ab .~(')^\"\\:", min_size=1, max_size=4), min_size=2, max_size=2, unique=True)
)
@pytest.mark.thorough
def test_a_fit_does_not_depend_on_what_the_columns_are_called(names):
    data, (x, z) = DATA.rename(columns=dict(zip("xz", names, strict=True))), names
    columns = [Z, scaled(X), np.log(X) * scaled(Z)]
    fit, expected = (
        fitted(f"y ~ `{z}` + scale(`{x}`) + I(log(`{x}`) * scale(`{z}`))", data),
        least_squares(*columns),
    )
    assert fit.ml["coef"].to_numpy() == pytest.approx(expected)
    assert curve(fit, data[:2]) == pytest.approx((expected[0] + expected[1:] @ np.array(columns))[:2])


@pytest.mark.thorough
def test_another_process_predicts_the_same(tmp_path):
    data = DATA.rename(columns={"x": "chg $", "z": "chg %"})
    fitted("y ~ scale(`chg $`) + scale(`chg %`)", data).save(tmp_path / "fit.nc")
    code = "import bayesest, sys; print(*bayesest.load(sys.argv[1]).predict(None, 'ml')['mean'])"
    output = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "fit.nc"], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    a, b, c = least_squares(X, Z)
    assert np.array(output.split(), float) == pytest.approx(a + b * X + c * Z)


def test_pi_is_a_column_only_if_the_fitted_data_have_one(tmp_path):
    data = DATA.assign(pi=Z)
    fit, (a, b) = reloaded(fitted("y ~ I(x - pi)", data), tmp_path), least_squares(X - Z)
    assert curve(fit, data[:2]) == pytest.approx((a + b * (X - Z))[:2])
    with pytest.raises(be.DataError, match="'pi'"):
        fit.predict(DATA, "ml")
    constant, (a, b) = fitted("y ~ sin(pi * x)"), least_squares(np.sin(np.pi * X))
    for fit in (constant, constant.update(data), fitted("y ~ sin(np.pi * x)", data)):
        assert curve(fit, data) == pytest.approx(a + b * np.sin(np.pi * X))


def test_pi_in_a_response_and_an_offset():
    data = DATA.assign(pi=Z, n=np.arange(ROWS))
    for response, y in (("pi", Z), ("log(pi)", np.log(Z)), ("y - pi", Y - Z)):
        assert fitted(f"{response} ~ x", data).ml["coef"].to_numpy() == pytest.approx(least_squares(X, y=y))
    for frame, exposure in ((data, Z * X), (data.drop(columns="pi"), np.pi * X)):
        fit = fitted("n ~ 1", frame, be.PoissonRegression, offset="log(pi * x)")
        assert fit.ml["coef"].item() == pytest.approx(np.log(data["n"].sum() / exposure.sum()))


def test_pi_in_a_curve():
    def slope(formula, data, name="b"):
        return fitted(formula, data, be.NonlinearRegression, start={name: 1}).ml["coef"][name]

    assert slope("y ~ b * pi * x", DATA) == pytest.approx(X @ Y / (X @ X) / np.pi)
    assert slope("y ~ b * pi * x", DATA.assign(pi=Z)) == pytest.approx((X * Z) @ Y / ((X * Z) ** 2).sum())
    assert slope("y ~ exp(`b 1`) * x", DATA, "b 1") == pytest.approx(np.log(X @ Y / (X @ X)))
    assert slope("y ~ pi * x", DATA, "pi") == pytest.approx(X @ Y / (X @ X))


@pytest.mark.parametrize("dtype", [object, "str", "string[pyarrow]", "large_string[pyarrow]", "category"])
@pytest.mark.parametrize("labels", [["02139", "10001", "60601", "94110"], ["1", "2", "3", "4", "5", "6+"]])
def test_text_is_labels_whatever_it_looks_like(labels, dtype, tmp_path):
    data = DATA.assign(g=pd.Series(labels * (ROWS // len(labels)), dtype=dtype))
    means = Y.reshape(-1, len(labels)).mean(0)
    for term in ("g", "C(g)", "factor(g)"):
        fit = fitted(f"y ~ {term}", data)
        assert terms(fit)[1:] == [f"{term}[T.{label}]" for label in labels[1:]]
    assert curve(reloaded(fit, tmp_path), {"g": labels[::-1]}) == pytest.approx(means[::-1])
    for term in ("log(g)", "poly(g, 2)", "I(g * 2)"):
        with pytest.raises(be.DataError, match="'g' holds labels"):
            fitted(f"y ~ {term}", data)


def test_a_label_with_leading_underscores_keeps_its_indicator():
    data = DATA.assign(g=["A", "B", "__other__"] * 8)
    for term in ("g", "I(g == 'B') + I(g == '__other__')"):
        assert fitted(f"y ~ {term}", data).ml["coef"].to_numpy() == pytest.approx(least_squares(B, C))
    assert terms(fitted("y ~ g", data))[-1] == "g[T.__other__]"


def test_long_ids_stay_apart():
    ids = [10**18 + i for i in range(3)]
    fit = fitted("y ~ C(id)", DATA.assign(id=ids * 8))
    assert fit.ml["coef"].to_numpy() == pytest.approx(least_squares(B, C))
    assert curve(fit, {"id": ids[2:]}) == pytest.approx(Y[C].mean())


def test_a_stray_word_among_numbers_is_refused():
    with pytest.raises(be.DataError, match="'n/a' in row 0"):
        fitted("y ~ x", DATA.assign(x=["n/a", *X[1:]]))


def test_an_update_keeps_numbers_and_labels_as_they_were():
    data = DATA.assign(g=["1", "2", "3"] * 8)
    fit = fitted("y ~ x + g", data[:12]).update(data[12:].astype({"x": str, "g": int}))
    assert fit.ml["coef"].to_numpy() == pytest.approx(least_squares(X, B, C))


def test_an_unused_category_of_the_response_is_ignored():
    answer = pd.Categorical(np.where(B, "against", "for"), ["unsure", "for", "against"])
    fit = fitted("answer ~ 1", {"answer": answer}, be.LogisticRegression)
    assert fit.ml["coef"].item() == pytest.approx(np.log(8 / 16))


@pytest.mark.parametrize(
    ("formula", "labels", "columns", "y"),
    [
        ("temp.summer ~ log(Sepal.Length)", ["log(Sepal.Length)"], [np.log(X)], Y),
        ("yield ~ I(x.1 * class)", ["I(x.1 * class)"], [X * Z], Y),
        ("I(y/z) ~ x + I(x^2)", ["x", "I(x ** 2)"], [X, X**2], Y / Z),
        ("y ~ log(log) + I(x > Sum)", ["log(log)", "I(x > Sum)"], [np.log(Z), X > Z / 25], Y),
        ("y ~ C(g, Treatment('(b]'))", [f"C(g, Treatment('(b]'))[T.{g}]" for g in "ac"], [~(B | C), C], Y),
    ],
)
def test_names_and_spellings_from_r(formula, labels, columns, y):
    more = {"temp.summer": Y, "yield": Y, "Sepal.Length": X, "x.1": X, "class": Z, "log": Z, "Sum": Z / 25}
    fit = fitted(formula, DATA.assign(**more, g=DATA["g"].replace("b", "(b]")))
    assert terms(fit)[1:] == labels
    assert fit.ml["coef"].to_numpy() == pytest.approx(least_squares(*columns, y=y))


def test_a_prior_names_a_term_as_it_was_written():
    assert fitted("y ~ I(x^2)", coef={"I(x^2)": 0}).ml["coef"]["Intercept"] == pytest.approx(Y.mean())


@pytest.mark.parametrize(
    ("formula", "labels", "columns"),
    [
        ("y ~ .", ["x", "z", "g[T.b]", "g[T.c]"], [X, Z, B, C]),
        ("Y ~ .-X-g", ["z"], [Z]),
        ("y ~ log(z) + . - g", ["log(z)", "x", "z"], [np.log(Z), X, Z]),
        ("y ~ (. - g)^2", ["x", "z", "x:z"], [X, Z, X * Z]),
        ("y ~ . - x - z - g", [], []),
    ],
)
def test_a_dot_is_the_other_columns(formula, labels, columns, tmp_path):
    later = DATA[12:].assign(other=np.nan).iloc[:, ::-1]
    fit, expected = reloaded(fitted(formula, DATA[:12]), tmp_path).update(later), least_squares(*columns)
    assert terms(fit)[1:] == labels
    assert fit.ml["coef"].to_numpy() == pytest.approx(expected)
    assert curve(fit, later.drop(columns="y")) == pytest.approx(
        (expected @ np.array([np.ones(ROWS), *columns]))[12:]
    )


def test_a_dot_leaves_out_columns_with_other_jobs():
    data = pd.DataFrame({"y": np.arange(ROWS) % 5, "x": X, "n": 5, "w": 2, "g": DATA["g"]})
    for model in (
        be.LogisticRegression("y ~ .", trials="n"),
        be.PoissonRegression("y ~ . - w", offset="log(n)"),
    ):
        groups = model.fit_groups(data, by="g", weights="w", estimators="ml")
        assert terms(groups["a"]) == ["Intercept", "x"]


def test_a_dot_in_cross_validation():
    models = {"dot": be.LinearRegression("y ~ . - g"), "named": be.LinearRegression("y ~ x + z")}
    scores = be.cross_validate(models, DATA, cv=3, random_seed=1).scores
    assert scores.loc["dot"].to_numpy() == pytest.approx(scores.loc["named"].to_numpy())


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ . - zz", be.DataError, "Did you mean 'z'"),
        ("y ~ Intercept", be.DataError, "both called 'Intercept'"),
        ("y ~ C(g, levels=['a', 'b'])", be.DataError, "'c' in row 2"),
        ("y ~ scale(x, center=z)", be.ModelError, "cannot use a column"),
        ("y ~ log(x.1 +)", be.ModelError, r"log\(x\.1 \+\)"),
        ("y ~ log(x", be.ModelError, "never closed"),
    ],
)
def test_a_bad_formula_says_why(formula, error, message):
    with pytest.raises(error, match=message):
        fitted(formula, DATA.assign(Intercept=X))


def test_a_format_1_fit_that_read_text_as_numbers_still_predicts(tmp_path):
    """It is y ~ log(`dose`) on the text "1", "2", "4", "8", with y = 1, 3.5, 4.5, 7: 1.9 more for each doubling."""
    fit = be.load(Path(__file__).parent / "fixtures/formulas/format-1-numerals.nc")
    for each in (fit, reloaded(fit, tmp_path)):
        assert curve(each, {"dose": [1, 16]}) == pytest.approx([1.15, 8.75])


def test_measurements_read_as_text_do_not_become_indicators():
    text = [f"{x:.4f}" for x in X]
    stray = DATA.assign(x=[*text[:5], "n/a", *text[6:]])
    for data in (stray, stray[:8], pd.concat([stray] * 5)):
        with pytest.raises(be.DataError, match="'n/a' in row 5 of 'x'"):
            fitted("y ~ x", data)
    with pytest.raises(be.DataError, match="Convert the column to numbers"):
        fitted("y ~ x", DATA.assign(x=text))
    assert len(terms(fitted("y ~ C(x)", stray))) == ROWS
    assert len(terms(fitted("y ~ x", DATA.assign(x=[f"{i:05}" for i in range(ROWS)])))) == ROWS


def test_a_comparison_as_the_response(tmp_path):
    high = Y > 3
    fit = reloaded(fitted("I(y > 3) ~ 1", family=be.LogisticRegression), tmp_path)
    assert fit.ml["coef"].item() == pytest.approx(np.log(high.sum() / (~high).sum()))
    assert fitted("I(y > 3) ~ x").ml["coef"].to_numpy() == pytest.approx(least_squares(X, y=high))
    with pytest.raises(be.DataError, match="must be finite"):
        fitted("I(log(y - 3) > 0) ~ x")
    for formula in ("y ~ k * (x > 2)", "y ~ I(x > k)"):
        with pytest.raises(be.ModelError, match="not allowed"):
            fitted(formula, family=be.NonlinearRegression, start={"k": 2})
