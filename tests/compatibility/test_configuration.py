import json

from tests.compatibility import configuration


def test_a_configuration_of_release_c1254ea_opens_whole():
    assert configuration.loaded() == json.loads((configuration.FOLDER / "loaded.json").read_text())
