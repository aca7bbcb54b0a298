import pytest

from boxsieve import InvalidInput
from boxsieve_client.cli.class_names import read_class_names

NAMES = ["no", "traffic light", "café"]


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
        ("a.csv", "id,name,colour\n0,no,red\n1,traffic light,green\n2,café,blue\n"),
        ("a.txt", "id,name,colour\n0,no,red\n1,traffic light,green\n2,café,blue\n"),
        ("a.csv", ",id,name\n0,2,café\n1,0,no\n2,1,traffic light\n"),
        ("a.csv", ",name\n0,no\n1,traffic light\n2,café\n"),
        ("a.csv", ",0\n0,no\n1,traffic light\n2,café\n"),
        ("a.tsv", "\tname\n0\tno\n1\ttraffic light\n2\tcafé\n"),
        ("a.csv", "\ufeffid,name\r\n0,no\r\n1,traffic light\r\n2,café\r\n,\r\n"),
        ("a.csv", "0,no\n1,traffic light\n2,café\n,\n"),
        ("a.csv", "name,id\ncafé,2\nno,0\ntraffic light,1\n"),
        ("a.csv", "café,2\nno,0\ntraffic light,1\n"),
        ("a.csv", "Count;Class Name;Class ID\n7;no;0.0\n7;traffic light;1.0\n9;café;2.0\n"),
        ("a.csv", "name,count\nno,12\ntraffic light,5\ncafé,40\n"),
        ("a.csv", "name\nno\ntraffic light\ncafé\n"),
        ("a.csv", "no\ntraffic light\ncafé\n"),
        ("a.tsv", "id\tname\n0\tno\n1\ttraffic light\n2\tcafé\n"),
        ("a.txt", "no\r\r\ntraffic light\r\r\ncafé\r\r\n"),
        ("a.txt", "no\rtraffic light\rcafé\r"),
        ("a.txt", "no\n\ntraffic light\n\ncafé\n\n"),
        ("a.txt", "no, traffic light,\ncafé,\n"),
        ("a.txt", "'no', 'traffic light', 'café'"),
        ("a.txt", '"no"\n"traffic light"\n"café"\n'),
        ("a.csv", "Signs, by class\n\nid;name\n0;no\n1;traffic light\n2;café\n"),
        ("a.csv", "Signs,\nYear,2026\n,\nid,name\n0,no\n1,traffic light\n2,café\n"),
        ("a.csv", "Signs,\nname,colour\nno,red\ntraffic light,green\ncafé,blue\n"),
        ("a.csv", "Signs\n0,no\n1,traffic light\n2,café\n"),
        ("a.csv", "Class,Class\nid,name\n0,no\n1,traffic light\n2,café\n"),
        ("a.csv", "sep=;\nid;name\n0;no\n1;traffic light\n2;café\n"),
        ("a.csv", "sep=;\nno\ntraffic light\ncafé\n"),
        ("a.csv", "2.000000e+00,café\n0.000000e+00,no\n1.000000e+00,traffic light\n"),
        ("a.csv", "2.00;café\n0.00;no\n1.00;traffic light\n"),
        ("a.csv", "\uff12,café\n\uff10,no\n\uff11,traffic light\n"),
        ("a.txt", "Signs\n\n0 no\n1 traffic light\n2 café\n"),
        ("a.json", '["no", "traffic light", "caf\\u00e9"]'),
        ("config.json", '{"id2label": {"0": "no", "1": "traffic light", "2": "café"}, "depth": 6}'),
        ("data.yaml", "nc: 3\nnames: [no, traffic light, café]  # three\n"),
        ("data.YML", "path: data\nnames:\n  0: no\n  1: traffic light\n  2: café\n"),
    ],
)
def test_files_as_people_save_them_give_the_same_names(tmp_path, name, content):
    assert read(tmp_path, name, content) == NAMES


def test_a_blank_line_keeps_its_class_and_a_leading_number_can_be_a_name(tmp_path):
    assert read(tmp_path, "a.txt", "cat\n\ndog\n") == ["cat", "", "dog"]
    assert read(tmp_path, "a.txt", "30 km/h\n50 km/h\n") == ["30 km/h", "50 km/h"]
    assert read(tmp_path, "a.txt", "1 euro\n2 euro\n5 euro\n") == ["1 euro", "2 euro", "5 euro"]


def test_punctuation_can_be_part_of_a_name(tmp_path):
    assert read(tmp_path, "a.csv", 'id,name\n3,"cat, ""wild"""\n') == {3: 'cat, "wild"'}
    assert read(tmp_path, "a.txt", "#\n'\ntench, Tinca\n") == ["#", "'", "tench, Tinca"]
    assert read(tmp_path, "a.txt", '"cat, wild", dog') == ["cat, wild", "dog"]
    assert read(tmp_path, "a.txt", "no entry\n30 km/h\n") == ["no entry", "30 km/h"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "cat\ndog".encode("utf-16"), "save it as UTF-8"),
        ("a.txt", "\n\n", "no class names"),
        ("a.txt", "1 cat\n2 dog\n", "1: cat"),
        ("a.txt", "1\tcat\n2\tdog\n", "1: cat"),
        ("a.csv", "0,cup,red\n1,fork,blue\n", "calls one of them name"),
        ("a.csv", "0,41,cup\n1,42,fork\n", "calls one of them id"),
        ("a.csv", "id,name\n0,cup\n,fork\n", "line 3 needs a class's number"),
        ("a.csv", "id,name\n0,cup\n\n0,fork\n", "line 4 needs a class's number"),
        ("a.csv", "id,name\nnumber,text\n0,cup\n1,fork\n", "line 2 has no number"),
        ("a.csv", "sep=,\nname,count\ntext,photos\ncup,7\nfork,9\n", "line 3 has no number"),
        ("a.csv", "0,cup\n1,fork\nTotal,two\n", "line 3 needs a class's number"),
        ("a.txt", "0: cup\nfork\n2: knife\n", "line 2 needs a class's number"),
        ("a.json", "[1,", "cannot read class names"),
        ("a.yaml", "names: [cat", "cannot read class names"),
        ("a.yaml", "train: images", "a list of names"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, name, content)


def test_a_title_can_be_a_name_and_a_name_a_number(tmp_path):
    assert read(tmp_path, "a.txt", "cap, label,\nbox, lid") == ["cap", "label", "box", "lid"]
    assert read(tmp_path, "a.csv", "id,name,colour\n0,30,red\n1,50,blue\n") == ["30", "50"]
