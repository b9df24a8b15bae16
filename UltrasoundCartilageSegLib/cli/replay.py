import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options


def replay(
    sweep: Annotated[Path, Argument(help="A PLUS sequence or a pose table.")],
    config: options.Config = None,
    port: options.Port = 18944,
    host: Annotated[
        str, Option(help="The address to listen on. Anyone who reaches it sees the frames.")
    ] = "127.0.0.1",
    frame_rate: Annotated[
        float | None, Option(min=0, help="Instead of the recorded pace; 0 for no pacing.")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Start again after the last frame.")] = False,
    highest_version: Annotated[int, Option(min=1, max=2, help="1 imitates a server with no metadata.")] = 2,
    reference_frame: options.ReferenceFrame = None,
) -> None:
    """Serve a sweep over OpenIGTLink as PlusServer would, dropouts included, until Ctrl+C.

    Example: uscartilage replay elbow.igs.mha --config fcal.xml
    """
    from ..igtl.replay import ReplayServer
    from ..io.sweep import read_sweep

    opened = read_sweep(sweep, config, reference_frame)
    server = ReplayServer(opened, port, host, frame_rate, loop, highest_version)
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving {len(opened)} frames on {host}:{server.port}", flush=True)
        while not server.closed.wait(0.2):  # in steps, so that Ctrl+C gets through on Windows
            pass
    if server.error:
        raise server.error
