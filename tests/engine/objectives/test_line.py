import pytest

from placement.engine.constraints.policy import PolicyError
from placement.engine.objectives import line


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("keep=2", "keep=2"),
        ("recover=600s  Keep=MAJORITY\n", "keep=majority recover=10m"),
        ("keep = 050% recover=90m", "keep=50% recover=1h30m"),
        ("recover=Eventually keep=0", "keep=0 recover=eventually"),
        ("needs=sts/db, auth/Deployments/login,sts/db,", "needs=statefulset/db,auth/deployment/login"),
    ],
)
def test_a_line_as_people_type_it_has_one_written_form(typed, written):
    assert line.format_line(line.parse(typed)) == written
    assert line.parse(written) == line.parse(typed)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "is empty"),
        ("majority", "is not key=value"),
        ("kep=2", "Did you mean keep"),
        ("keep=1 keep=2", "given twice"),
        ("keep=majorty", "Did you mean majority"),
        ("keep=101%", "up to 100%"),
        ("keep=-1", "keep takes"),
        ("keep=" + "9" * 50, "from 0 to"),
        ("keep=1,recover=no", "keep takes"),
        ("recover=10", "Give a unit"),
        ("recover=0s", "from 1s"),
        ("recover=31d", "say eventually"),
        ("needs=db", "KIND/NAME"),
        ("needs=" + ",".join(f"sts/db{number}" for number in range(21)), "up to 20"),
        ("keep=1" + " " * 2000, "longer than"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(typed, cause):
    with pytest.raises(PolicyError, match=cause):
        line.parse(typed)


@pytest.mark.parametrize(("keep", "of_3_4_10"), [("majority", [2, 3, 6]), ("34%", [2, 2, 4]), ("2", [2, 2, 2])])
def test_keep_is_rounded_up(keep, of_3_4_10):
    assert [line.parse(f"keep={keep}").needed_of(wanted) for wanted in (3, 4, 10)] == of_3_4_10
