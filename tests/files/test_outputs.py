"""The one way to begin and finish a folder of output."""

import pytest
from helpers import das, snapshot

from das.errors import BadInput, DasError
from das.files.lock import locked
from das.files.outputs import UNFINISHED, is_unfinished, new_output
from das.files.places import folder_at


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return folder_at(str(tmp_path / "out") if request.param == "disk" else request.getfixturevalue("bucket")() + "/out")


def test_it_is_marked_until_it_is_finished_and_then_never_overwritten(folder):
    with new_output(folder, writes=["a"]):
        folder.write("a/1", b"first")
        assert is_unfinished(folder)
    assert list(folder.list()) == ["a/1"]
    with pytest.raises(BadInput, match="is not empty"), new_output(folder, writes=["a"]):
        pass
    assert list(folder.list()) == ["a/1"]


def test_a_failure_leaves_only_what_is_kept(folder):
    with pytest.raises(KeyboardInterrupt), new_output(folder, writes=["a"], keep="why"):
        folder.write("a/1", b"half")
        folder.write("why/1", b"the cause")
        folder.write("notes.txt", b"a user's")
        raise KeyboardInterrupt
    assert set(folder.list()) == {UNFINISHED, "notes.txt", "why/1"}
    folder.delete("notes.txt")
    with new_output(folder, writes=["a"], keep="why"):
        folder.write("a/2", b"whole")
    assert list(folder.list()) == ["a/2"]


@pytest.mark.parametrize("marker", [UNFINISHED, "_INCOMPLETE"])
def test_a_killed_commands_files_are_cleared_and_a_users_are_not(folder, marker):
    for name in (marker, "a/1.csv", "a/notes.txt"):
        folder.write(name, b"")
    with pytest.raises(BadInput, match="also holds a/notes"), new_output(folder, writes=["a/*.csv"]):
        pass
    assert set(folder.list()) == {marker, "a/1.csv", "a/notes.txt"}
    folder.delete("a/notes.txt")
    with new_output(folder, writes=["a/*.csv"]):
        folder.write("a/2", b"")
    assert list(folder.list()) == ["a/2"]


def test_output_that_was_finished_while_the_lock_was_awaited_is_left_alone(tmp_path, monkeypatch):
    def finish_first(*arguments):
        (tmp_path / "a").write_text("another command's")
        return locked(*arguments)

    monkeypatch.setattr("das.files.outputs.locked", finish_first)
    with pytest.raises(BadInput, match="is not empty"), new_output(folder_at(str(tmp_path)), writes=["a"]):
        pass
    assert list(snapshot(tmp_path)) == ["a"]


def test_a_second_command_does_not_clear_a_living_ones_files(tmp_path):
    with new_output(folder_at(str(tmp_path)), writes=["a"]) as folder:
        folder.write("a", b"")
        with pytest.raises(DasError, match="Another run"), new_output(folder, writes=["a"]):
            pass
        assert folder.exists("a") and is_unfinished(folder)


@pytest.mark.parametrize(
    "command",
    [
        "synth scale=0.00001",
        "budget",
        "tabulate release={release} query=P5 geolevel=state",
        "export release={release} format=ppmf",
        "export release={release} format=bureau_nmf",
        "baseline method=swap input.path={nation} noise.test_seed=1",
    ],
)
def test_a_command_that_was_killed_at_its_very_end_can_be_repeated(nation, release, tmp_path, command):
    words = command.format(nation=nation, release=release).split()
    assert das(*words, output=tmp_path) == 0
    finished = snapshot(tmp_path)
    (tmp_path / UNFINISHED).touch()
    assert das(*words, output=tmp_path) == 0
    assert snapshot(tmp_path) == finished


def test_an_unfinished_input_is_not_read(tiny, capsys):
    (tiny.source / UNFINISHED).touch()
    assert tiny.das("run") == 2
    assert "did not finish" in capsys.readouterr().err and tiny.is_untouched()
