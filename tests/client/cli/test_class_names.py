import pytest

from boxsieve import InvalidInput
from boxsieve_client.cli.class_names import read_class_names

NAMES = {0: "no", 1: "traffic light", 2: "café"}


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_class_names(str(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "no\ntraffic light\ncafé"),
        ("a.names", "\ufeffno \r\ntraffic light\r\n\tcafé\r\n\r\n"),
        ("a.txt", "no, traffic light, café\n"),
        ("a.txt", "0: no\n\n2: 'café'\n1: traffic light\n"),
        ("a.txt", "0  no\n1  traffic light\n2  café\n"),
        ("a.csv", "0,no\n1,traffic light\n2,café\n"),
        ("a.txt", "{0: 'no', 1: 'traffic light', 2: 'café'}"),
        ("a.txt", "\nno\ntraffic light\ncafé"),
        ("a.txt", "# signs\n\nno\ntraffic light\n# places\ncafé"),
        ("a.txt", "# signs\n0: no\n1: traffic light\n2: café"),
        ("a.txt", "# signs\n['no', 'traffic light',\n 'café']"),
        ("a.csv", "id,name\r\n0,no\r\n1,traffic light\r\n2,café\r\n"),
        ("a.csv", '"id";"name"\n"0";"no"\n"1";"traffic light"\n"2";"café"\n'),
        ("a.tsv", "id\tname\n0\tno\n1\ttraffic light\n2\tcafé\n"),
        ("a.txt", "no\r\r\ntraffic light\r\r\ncafé\r\r\n"),
        ("a.txt", "no\rtraffic light\rcafé\r"),
        ("a.txt", "no\n\ntraffic light\n\ncafé\n\n"),
        ("a.txt", "no, traffic light,\ncafé,\n"),
        ("a.txt", "'no', 'traffic light', 'café'"),
        ("a.txt", '"no"\n"traffic light"\n"café"\n'),
        ("a.json", '["no", "traffic light", "caf\\u00e9"]'),
        ("config.json", '{"id2label": {"0": "no", "1": "traffic light", "2": "café"}, "depth": 6}'),
        ("data.yaml", "nc: 3\nnames: [no, traffic light, café]  # three\n"),
        ("data.YML", "path: data\nnames:\n  0: no\n  1: traffic light\n  2: café\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_names(tmp_path, name, content):
    assert read(tmp_path, name, content) == NAMES


def test_a_blank_line_keeps_its_class_and_a_leading_number_can_be_a_name(tmp_path):
    assert read(tmp_path, "a.txt", "cat\n\ndog\n") == {0: "cat", 1: "", 2: "dog"}
    assert read(tmp_path, "a.txt", "30 km/h\n50 km/h\n") == {0: "30 km/h", 1: "50 km/h"}
    assert read(tmp_path, "a.txt", "1 euro\n2 euro\n5 euro\n") == {0: "1 euro", 1: "2 euro", 2: "5 euro"}


def test_punctuation_can_be_part_of_a_name(tmp_path):
    assert read(tmp_path, "a.txt", "#\n'\ntench, Tinca\n") == {0: "#", 1: "'", 2: "tench, Tinca"}
    assert read(tmp_path, "a.txt", '"cat, wild", dog') == {0: "cat, wild", 1: "dog"}
    assert read(tmp_path, "a.txt", "no entry\n30 km/h\n") == {0: "no entry", 1: "30 km/h"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "cat\ndog".encode("utf-16"), "save it as UTF-8"),
        ("a.txt", "\n\n", "no class names"),
        ("a.txt", "1 cat\n2 dog\n", "1: cat"),
        ("a.txt", "1\tcat\n2\tdog\n", "1: cat"),
        ("a.json", "[1,", "cannot read class names"),
        ("a.yaml", "names: [cat", "cannot read class names"),
        ("a.yaml", "train: images", "a list of names"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, name, content)


def test_both_coco_numberings():
    coco, coco91 = read_class_names("coco"), read_class_names("coco91")
    assert [coco[n] for n in (0, 11, 41, 60, 79)] == [
        "person",
        "stop sign",
        "cup",
        "dining table",
        "toothbrush",
    ]
    assert [coco91[n] for n in (1, 13, 47, 67, 90)] == [coco[n] for n in (0, 11, 41, 60, 79)]
