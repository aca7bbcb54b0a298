"""What every servicer shares."""

import asyncio
from collections.abc import Mapping, Sequence

from boxsieve.backends import Backend
from boxsieve_server.admission import Admission
from boxsieve_server.batcher import Batcher
from boxsieve_server.calls import Calls
from boxsieve_server.models import Model
from boxsieve_server.regions import Regions
from boxsieve_server.reports import Reporter
from boxsieve_server.settings import Settings


class Core:
    """Made on the event loop. `drained` is set at shutdown, once admitted work is answered."""

    def __init__(
        self, settings: Settings, models: Mapping[str, Model], backends: Sequence[Backend], reporter: Reporter
    ) -> None:
        self.settings, self.models, self.backends = settings, models, backends
        self.admission = Admission(settings)
        self.batcher = Batcher(backends, settings, reporter.metrics)
        self.calls = Calls(settings, self.admission, self.batcher, reporter)
        self.regions = Regions(settings, [backend.name for backend in backends])
        self.drained = asyncio.Event()
        if reporter.metrics:
            reporter.metrics.watch(self.admission, backends)
