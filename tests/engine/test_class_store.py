import pytest

import nova_engine as nova
from nova_engine.project.labels import Label, Verdict


def names(project):
    return project.labels.on(1).class_names.tolist()


def test_a_label_adds_its_class_in_the_same_undo_step(project):
    nova.mark(project, "stars", 10, 10, class_name="Hé  knot")
    nova.mark(project, "stars", 20, 10, class_name="hé KNOT")
    assert project.classes.counts() == {"star": 0, "galaxy": 0, "Hé knot": 2}
    assert len({(each.key, each.colour) for each in project.classes.all()}) == 3
    project.labels.undo(), project.labels.undo()
    assert [each.name for each in project.classes.all()] == ["star", "galaxy"]


def test_rename_merge_and_removal_carry_the_labels_and_are_undone(project):
    for x, name in enumerate(["disc", "spiral", "disc"]):
        nova.mark(project, "stars", 10 + 10 * x, 10, class_name=name)
    project.classes.merge("disc", "spiral")
    project.classes.rename("spiral", "late type")
    project.classes.change("late type", "#FF0000", "9")
    assert names(project) == ["late type"] * 3
    assert [(each.name, each.colour, each.key) for each in project.classes.all()[2:]] == [("late type", "#ff0000", "9")]
    project.classes.remove("late type")
    project.classes.add("other")
    assert (names(project), len(project.labels.on(1).sources)) == ([""] * 3, 3)
    for _ in range(5):
        project.labels.undo()
    assert names(project) == ["disc", "spiral", "disc"]


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("add", ["Star"], "already"),
        ("add", [" "], "printable"),
        ("add", ["a", "red"], "#rrggbb"),
        ("add", ["a", None, "1"], "belongs to the class 'star'"),
        ("rename", ["galaxy", "blob"], "Nova's own"),
        ("merge", ["nothing", "star"], "no class 'nothing'"),
    ],
)
def test_a_bad_change_is_refused_and_leaves_no_edit(project, action, arguments, message):
    with pytest.raises(nova.NovaError, match=message):
        getattr(project.classes, action)(*arguments)
    assert project.labels.undo() is None


def test_a_repeated_verdict_keeps_the_shape_and_the_class_and_a_rejection_has_none(project):
    project.labels.add([Label(1, 9, 9, Verdict.SOURCE, shape=(3, 2, 0.5))], "")
    nova.mark(project, "stars", 10.4, 10, class_name="galaxy")
    assert not project.labels.add([Label(1, 9, 9, Verdict.SOURCE)], "")
    assert (names(project), project.labels.on(1).ellipses.columns[:, 0].tolist()) == (["galaxy"], [9, 9, 3, 2, 0.5])
    with pytest.raises(nova.NovaError, match="Only a source has a class"):
        nova.mark(project, "stars", 10, 10, "reject", "star")


def test_an_automatic_label_gives_way_to_the_users(project):
    nova.mark(project, "stars", 10, 10, "reject")
    assert project.labels.add([Label(1, x, 9, Verdict.SOURCE, automatic=True) for x in (9, 30, 50)], "") == 2
    nova.mark(project, "stars", 31, 10)
    labels = project.labels.on(1)
    assert (labels.verdicts.tolist(), labels.automatic.tolist()) == (
        ["reject", "source", "source"],
        [False, True, False],
    )
