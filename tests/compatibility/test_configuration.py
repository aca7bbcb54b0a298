import json
import re

import numpy as np
import pytest

from boxsieve import InvalidInput
from boxsieve_client import Client
from tests.compatibility import configuration
from tests.servers import running_server


def test_a_configuration_of_release_c1254ea_opens_whole():
    assert configuration.loaded() == json.loads((configuration.FOLDER / "loaded.json").read_text())


def test_its_models_that_now_need_a_field_start_the_server_and_are_refused_with_the_cure():
    with (
        running_server("--config", configuration.FOLDER / "unsuited.toml") as server,
        Client(server.address) as client,
    ):
        faults = dict(re.findall(r"ERROR calls to the model (\w+) will be refused, (.*)", server.log))
        assert set(client.server_info().models) - set(faults) == {"suited"}
        assert "set extra_count = 32" in faults["extras"]
        with pytest.raises(InvalidInput, match="set extra_count=32"):
            client.postprocess(np.zeros((1, 116, 8400), np.float32), model="extras")
