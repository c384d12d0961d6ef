"""Running the command as if nothing stood between it and the shell."""

import signal
import subprocess
from types import FrameType

from refold.errors import InvalidInput
from refold.hosts.wiring import Launch
from refold.system.processes import resolved, shares_keyboard

_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run_child(launch: Launch) -> int:
    """Its exit code, as a shell would give it."""
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _: FrameType | None) -> None:
        if child is None:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_KEYBOARD or not shares_keyboard():
            child.send_signal(number)  # or else it has had it, and a second Ctrl-C makes an agent quit

    # What is ignored, as under nohup, has to stay so for the child.
    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    before = {n: signal.signal(n, pass_on) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        # Only descriptors that the shell handed us are inheritable.
        child = subprocess.Popen(resolved(launch.command), env=launch.environment, close_fds=False)
        for number in early:
            child.send_signal(number)
        code = child.wait()
    except OSError as error:
        raise InvalidInput(f"cannot run {launch.command[0]}: {error.strerror}") from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return code if code >= 0 else 128 - code
