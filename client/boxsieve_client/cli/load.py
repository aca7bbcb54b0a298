"""`boxsieve load`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from boxsieve import InvalidInput
from boxsieve.engine import checks, prepare
from boxsieve_client.cli.connection import ConnectionFlags, TransportFlag
from boxsieve_client.cli.detector import DetectorFlags, ModelFlag
from boxsieve_client.cli.flags import JsonFlag, check_extra, check_output_path, option
from boxsieve_client.cli.load_flags import FrameFlags, PaceFlags
from boxsieve_client.cli.load_objectives import Objectives
from boxsieve_client.cli.load_output import print_stages, showing_progress
from boxsieve_client.cli.terminal import describe_devices, note, say, say_json
from boxsieve_client.load.calls import Workload
from boxsieve_client.load.report import StageReport, summarise
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.workers import run_stage, started_workers

_OBJECTIVE_MISSED, _INTERRUPTED = 3, 130


def load(
    pace: PaceFlags,
    frame_flags: FrameFlags,
    objectives: Objectives,
    connection: ConnectionFlags,
    detector_flags: DetectorFlags,
    model: ModelFlag = None,
    transport: TransportFlag = "auto",
    verify: Annotated[bool, typer.Option("--verify", help="Compare every answer with a local run.")] = False,
    retry: Annotated[
        bool, typer.Option("--retry", help="Retry as the client does, and count only what still fails.")
    ] = False,
    chart: Annotated[Path | None, option("OUT.svg", "Plot latency against throughput.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure a server's latency and throughput."""
    stages, stream_count = pace.stages(), pace.stream_count()
    process_count = checks.integer("--processes", pace.processes, 1, 256)
    _check_chart(chart)
    with connection.connect(transport) as client:
        server = client.server_info()
    if not (detector_flags.head or model or frame_flags.files):
        detector_flags.head = "yolov8"
    detector = detector_flags.choose(model, server)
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
    rpc, generated, missed = pace.rpc, not frame_flags.files, objectives.missed(reports)
    inputs = {name: f"{array.dtype} {list(array.shape)}" for name, array in frames[0].items()}
    sent = checks.counted(len(frames), "generated frame" if generated else "frame")
    summary = f"{rpc}, transport {transport}; {sent} of {', '.join(inputs.values())}"
    summary += "; each answer verified" * verify + "; failures retried" * retry
    if as_json:
        say_json(
            {
                "server": connection.address,
                "devices": server.devices,
                "processes": process_count,
                "rpc": rpc,
                "streams": stream_count,
                "transport": transport,
                "retry": retry,
                "verified": verify,
                "generated": generated,
                "frames": len(frames),
                "inputs": inputs,
                "stages": list(map(vars, reports)),
                "missed": missed,
            }
        )
    elif reports:
        say(f"{connection.address}, on {describe_devices(server.devices)}")
        say(summary)
        print_stages(reports)
    if chart and reports:
        from boxsieve_client.load.chart import draw_chart, save_chart

        save_chart(draw_chart(reports, checks.printable(f"{', '.join(server.devices)}; {summary}")), chart)
    _report_and_exit(reports, missed, stopped_early=len(reports) < len(stages))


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
        with started_workers(workload, process_count) as pipes:
            for number, stage in enumerate(stages, 1):
                with showing_progress(stage, f"{stage.label} ({number} of {len(stages)})") as show:
                    reports.append(summarise(stage, run_stage(pipes, stage, show)))
    except KeyboardInterrupt:
        note("interrupted")
    return reports


def _report_and_exit(reports: Sequence[StageReport], missed: Sequence[str], stopped_early: bool) -> None:
    for report in reports:
        for warning in report.warnings:
            note(f"warning: {report.label}: {warning}")
    if stopped_early:
        raise typer.Exit(_INTERRUPTED)
    for miss in missed:
        note(f"missed: {miss}")
    if missed:
        raise typer.Exit(_OBJECTIVE_MISSED)
