"""`boxsieve load`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from boxsieve import InvalidInput
from boxsieve.engine import checks, prepare
from boxsieve_client.cli.connection import ConnectionFlags, TransportFlag
from boxsieve_client.cli.detector import HeadFlag, ModelFlag, choose_detector
from boxsieve_client.cli.field_flags import HeadFlags, OptionFlags
from boxsieve_client.cli.flags import JsonFlag, check_extra, check_output_path
from boxsieve_client.cli.load_flags import FrameFlags, ObjectiveFlags, PaceFlags
from boxsieve_client.cli.load_output import print_stages, showing_progress
from boxsieve_client.cli.terminal import counted, describe_devices, note, printable, say, say_json
from boxsieve_client.load.calls import Workload
from boxsieve_client.load.report import StageReport, summarise
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.workers import Workers

_OBJECTIVE_MISSED, _INTERRUPTED = 3, 130


def load(
    pace: PaceFlags,
    frame_flags: FrameFlags,
    objective_flags: ObjectiveFlags,
    connection: ConnectionFlags,
    head_flags: HeadFlags,
    option_flags: OptionFlags,
    head: HeadFlag = None,
    model: ModelFlag = None,
    transport: TransportFlag = "auto",
    verify: Annotated[bool, typer.Option("--verify", help="Compare every answer with a local run.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Retry as the client does, and count only what still fails.")
    ] = False,
    chart: Annotated[
        Path | None, typer.Option(metavar="OUT.svg", help="Plot latency against throughput.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a server's latency and throughput."""
    stages, stream_count, objectives = pace.stages(), pace.stream_count(), objective_flags.objectives()
    process_count = checks.integer("--processes", pace.processes, 1, 256)
    _check_chart(chart)
    with connection.connect(transport) as client:
        server = client.server_info()
    if not (head or model or frame_flags.files):
        head = "yolov8"
    detector = choose_detector(head, model, head_flags, option_flags, server)
    frames = frame_flags.frames(detector.head)
    for frame in frames:  # A server's refusal would come as text, which cannot be worded in flags.
        prepare(frame, detector.head, detector.options)
    workload = Workload(
        client_arguments=connection.client_arguments(transport) | {"retry": retry},
        head=None if detector.model else detector.head,
        model=detector.model,
        options=detector.options,
        frames=frames,
        expected=[detector.postprocess(frame) for frame in frames] if verify else None,
        stream_count=stream_count,
    )
    reports = _measure(workload, stages, process_count)
    setup = {"server": connection.address, "devices": server.devices, "processes": process_count}
    setup |= _describe(workload, generated=not frame_flags.files)
    missed = objectives.missed(reports)
    if as_json:
        say_json(setup | {"stages": list(map(asdict, reports)), "missed": missed})
    elif reports:
        say(f"{connection.address}, on {describe_devices(server.devices)}")
        say(_summary(setup))
        print_stages(reports)
    if chart and reports:
        from boxsieve_client.load.chart import draw_chart, save_chart

        save_chart(draw_chart(reports, printable(f"{', '.join(server.devices)}; {_summary(setup)}")), chart)
    _conclude(reports, missed, stopped_early=len(reports) < len(stages))


def _check_chart(chart: Path | None) -> None:
    if chart:
        if chart.suffix.lower() not in (".svg", ".png"):
            raise InvalidInput(f"--chart's name must end in .svg or .png, got {chart}")
        check_extra("--chart", "matplotlib", "chart")
        check_output_path("--chart", chart)


def _measure(workload: Workload, stages: Sequence[Stage], process_count: int) -> list[StageReport]:
    """Ctrl-C keeps the stages that are complete."""
    reports = []
    try:
        with Workers(workload, process_count) as workers:
            for number, stage in enumerate(stages, 1):
                with showing_progress(stage, f"{stage.label} ({number} of {len(stages)})") as show:
                    reports.append(summarise(stage, workers.run(stage, show)))
    except KeyboardInterrupt:
        note("interrupted")
    return reports


def _describe(workload: Workload, generated: bool) -> dict[str, Any]:
    return {
        "rpc": "stream" if workload.stream_count else "unary",
        "streams": workload.stream_count,
        "transport": workload.client_arguments["transport"],
        "retry": workload.client_arguments["retry"],
        "verified": workload.expected is not None,
        "generated": generated,
        "frames": len(workload.frames),
        "inputs": {name: f"{a.dtype} {list(a.shape)}" for name, a in workload.frames[0].items()},
    }


def _summary(setup: dict[str, Any]) -> str:
    frames = counted(setup["frames"], "generated frame" if setup["generated"] else "frame")
    verified = "; each answer verified" if setup["verified"] else ""
    retried = "; failures retried" if setup["retry"] else ""
    inputs = ", ".join(setup["inputs"].values())
    return f"{setup['rpc']}, transport {setup['transport']}; {frames} of {inputs}{verified}{retried}"


def _conclude(reports: Sequence[StageReport], missed: Sequence[str], stopped_early: bool) -> None:
    for report in reports:
        for warning in report.warnings:
            note(f"warning: {report.label}: {warning}")
    if stopped_early:
        raise typer.Exit(_INTERRUPTED)
    for miss in missed:
        note(f"missed: {miss}")
    if missed:
        raise typer.Exit(_OBJECTIVE_MISSED)
