"""The supervisor's loop, which follows processes and threads and passes their calls to a log.

It either runs a step's program as its child, or attaches to a process that runs Python stages.
Such a process gives orders by asking for a path below `ORDERS`, and so may its descendants.
"""

import _signal as signal  # `signal` takes longer to import.
import json
import os
import sys

from . import tracee, uses
from .log import Log, Refused
from .syscalls import CALLS, Call, install_filter, libc
from .tracee import ARGUMENTS, ptrace, registers

ORDERS = "/proc/trialtree/"
LOG_VARIABLE = "TRIALTREE_TRACE"
UNSUPERVISED = 125
"""The supervisor's exit status if the system does not let it trace."""
_FORK, _VFORK, _CLONE, _EXEC, _FILTER, _STOP = 1, 2, 3, 4, 7, 128
_WAIT_FOR_ALL, _PR_SET_PDEATHSIG = 0x40000000, 1
_RETURNED = signal.SIGTRAP | 0x80
_GROUP_STOPS = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)
_ASKED_TO_END = (signal.SIGPIPE, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "busybox")
_DESCRIBING = """
    rev-parse status diff diff-index diff-files describe log show show-ref symbolic-ref rev-list
    branch tag remote config ls-files cat-file check-ignore for-each-ref merge-base name-rev
    version
"""
_LINGER_SECONDS = 3.0
_POLLS, _MAX_REST = range(200), 1000


class Process:
    """A traced process. Its events go to the latest of `logs`, which it may share with others."""

    def __init__(self, pid: int, parent: "Process | None") -> None:
        self.pid, self.parent = pid, parent
        self.logs: list[Log] = parent.logs if parent else []
        self.owns_logs = parent is None
        self.program: str = parent.program if parent else ""
        self.is_muted: bool = bool(parent and parent.is_muted)
        self.arguments: list[str] = []
        """Empty until it has started a program of its own."""
        self.was_asked_to_end = False
        self.failures: list[tuple[str, list[str], int]] = []
        """If it is a shell, the program, arguments and status of each command that has failed."""


class Supervisor:
    """Serves the threads that it has seized until the first process ends."""

    def __init__(self, pid: int, threads: list[int], log: Log | None) -> None:
        self._first = Process(pid, None)
        self._first.logs += [log] if log else []
        self._takes_orders = log is None
        self._threads = dict.fromkeys(threads, self._first)
        self._early: set[int] = set()
        """The new threads that have stopped before their creator has reported them."""
        self._paused: set[int] = set()
        self._buffers: dict[int, int] = {}
        self._rest = self._resting = 0

    def serve(self) -> int:
        """Return the wait status of the first process."""
        status = self._serve_until(self._first.pid)
        if self._first.logs and not self._takes_orders:
            # With `exec > >(tee log)`, the step's last lines are still on their way.
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            try:
                signal.setitimer(signal.ITIMER_REAL, _LINGER_SECONDS)
                while filters := [p.pid for p in self._threads.values() if _reads_a_pipe(p.pid)]:
                    self._serve_until(filters[0])
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
        while self._first.logs:
            self._first.logs.pop().close()
        return status

    def _wait(self) -> tuple[int, int]:
        """Return the next thread that stops or ends, and its status.

        Waking up takes longer than serving a call, so a step's supervisor polls during a burst.
        That fails between bursts and without a free core, and each failure doubles its rest.
        """
        if self._resting:
            self._resting -= 1
        elif not self._takes_orders:
            for _ in _POLLS:
                if (found := os.waitpid(-1, _WAIT_FOR_ALL | os.WNOHANG))[0]:
                    self._rest //= 2
                    return found
            self._resting, self._rest = self._rest, min(2 * self._rest + 1, _MAX_REST)
        return os.waitpid(-1, _WAIT_FOR_ALL)

    def _serve_until(self, last: int) -> int:
        while True:
            thread, status = self._wait()
            process, request, passed_on = self._threads.get(thread), tracee.CONTINUE, 0
            if status & 0xFF != 0x7F:
                self._ended(thread, status)
                if thread == last:
                    return status
                continue
            if process is None:
                self._early.add(thread)
                continue
            event, number = status >> 16, (status >> 8) & 0xFF
            try:
                if event == _FILTER:
                    if tracee.load(thread) and self._call(thread, process):
                        request = tracee.UNTIL_RETURN
                elif event in (_FORK, _VFORK, _CLONE):
                    self._started(thread, process, tracee.event_message(thread))
                elif event == _EXEC:
                    self._executed(process)
                elif event == _STOP:
                    request = tracee.LISTEN if number in _GROUP_STOPS else request
                elif number == _RETURNED:
                    uses.hide_links(thread, self._buffers.pop(thread))
                else:
                    passed_on = number
                    process.was_asked_to_end |= number in _ASKED_TO_END
            except Refused as refusal:
                self._refuse(process, *refusal.args)
            except OSError:
                pass  # The thread has been killed, or its call is about to fail by itself.
            ptrace(request, thread, 0, passed_on)

    def _call(self, thread: int, process: Process) -> bool:
        """Handle a call. Return whether its result must be seen too."""
        call = CALLS[registers[tracee.NUMBER]]
        log = process.logs[-1] if process.logs else None
        if call.path is None:
            return bool(log and log.root) and self._without_path(thread, call, process)
        if log is None and call.action != "probe":
            return False
        if not (address := registers[ARGUMENTS[call.path]]):
            return False
        path, base = uses.path_at(thread, call.folder, address)
        if path.startswith(ORDERS):
            if self._takes_orders and not path.startswith(("pause", "resume"), len(ORDERS)):
                tracee.write(thread, address, b"/\0")  # The call succeeds, as an answer.
            self._obey(thread, process, *path[len(ORDERS) :].split("/", 1))
        elif call.action == "probe" and "-packages/" in path and not (log and log.root):
            pass  # Most stops are these, while libraries are imported.
        elif log and thread not in log.bystanders:
            is_heard = not process.is_muted and thread not in self._paused
            if log.root or is_heard:
                log.is_git = is_heard and process.program.endswith("/git")
                uses.apply(thread, call, log, path, base, process.pid if is_heard else 0)
        return False

    def _without_path(self, thread: int, call: Call, process: Process) -> bool:
        first = uses.signed(registers[ARGUMENTS[0]])
        if call.action == "entries":
            self._buffers[thread] = registers[ARGUMENTS[1]]
            return os.readlink(f"/proc/{thread}/fd/{first}").startswith(process.logs[-1].inside)
        if registers[ARGUMENTS[1]]:
            for other in set(self._threads.values()):
                if first == other.pid or (first <= 0 and other is not process):
                    other.was_asked_to_end = True
        return False

    def _obey(self, thread: int, process: Process, order: str, argument: str) -> None:
        if order == "hooked" and process.logs:
            process.logs[-1].add("hooked", "", process.pid)
        elif not self._takes_orders:
            return
        elif order == "begin":
            if not process.owns_logs:
                process.logs, process.owns_logs, process.is_muted = [], True, False
            with open(argument) as file:
                process.logs.append(Log(json.load(file)))
        elif order == "end":
            process.logs.pop().close()
        elif order == "pause":
            self._paused.add(thread)
        elif order == "resume":
            self._paused.discard(thread)

    def _started(self, thread: int, process: Process, new: int) -> None:
        if os.path.exists(f"/proc/{process.pid}/task/{new}"):
            self._threads[new] = process
        else:
            child = self._threads[new] = Process(new, process)
            is_bystander = bool(process.logs) and thread in process.logs[-1].bystanders
            child.is_muted |= is_bystander or thread in self._paused
        if new in self._early:
            self._early.remove(new)
            ptrace(tracee.CONTINUE, new, 0, 0)

    def _executed(self, process: Process) -> None:
        pid = process.pid
        process.program = os.readlink(f"/proc/{pid}/exe")
        name = os.path.basename(process.program)
        process.arguments = _strings(f"/proc/{pid}/cmdline")
        process.is_muted |= name == "git" and _only_describes(process.arguments)
        if not process.logs or process.is_muted:
            return
        log = process.logs[-1]
        log.add("started", process.program, pid)
        if name.startswith(("python", "pypy")):
            # A shell script may have replaced PYTHONPATH, or the whole environment.
            given = dict(line.partition("=")[::2] for line in _strings(f"/proc/{pid}/environ"))
            folders = [log.hook, *given.get("PYTHONPATH", log.hook).split(":")]
            wanted = {"PYTHONPATH": ":".join(dict.fromkeys(folders)), LOG_VARIABLE: log.path}
            if not wanted.items() <= given.items():
                tracee.set_variables(pid, {os.fsencode(k): os.fsencode(wanted[k]) for k in wanted})

    def _ended(self, thread: int, status: int) -> None:
        self._early.discard(thread)
        self._paused.discard(thread)
        if (process := self._threads.pop(thread, None)) is None or process.pid != thread:
            return
        code, parent = os.waitstatus_to_exitcode(status), process.parent
        if process.logs and process.logs[-1].root and not process.was_asked_to_end:
            if not code:
                for failure in process.failures:
                    process.logs[-1].add("ignored failure", *failure)
            elif parent and os.path.basename(parent.program) in _SHELLS:
                own = [(process.program, process.arguments[:20], code)]
                parent.failures += process.failures + (own if process.arguments else [])
        while process.owns_logs and process.logs and parent:
            process.logs.pop().close()

    def _refuse(self, process: Process, reason: str, path: str) -> None:
        """Record why a result can't be trusted. A step ends at once, before its call is made."""
        log = process.logs[-1]
        log.add("refused", path, reason)
        if log.root:
            for pid in (process.pid, self._first.pid):
                os.kill(pid, signal.SIGKILL)


def _only_describes(git: list[str]) -> bool:
    """Return whether a git command only tells the commit and the edits, as trackers ask for.

    Such a command looks at every file, but a commit alone must rerun nothing.
    """
    values = {index + 1 for index, word in enumerate(git) if word in ("-c", "-C")}
    words = [word for i, word in enumerate(git) if i and i not in values and word[:1] != "-"]
    names_a_file = any(":" in word for word in words)
    return not words or (words[0] in _DESCRIBING.split() and not names_a_file)


def _reads_a_pipe(pid: int) -> bool:
    """Return whether a process can get input from another of the step's.

    Any descriptor counts, since a filter that has only just started has yet to move it to 0.
    """
    try:
        own, folder = os.readlink("/proc/self/fd/0"), f"/proc/{pid}/fd/"
        names = os.listdir(folder)
    except OSError:
        return False
    for name in [*names, "0"]:
        try:
            target, mode = os.readlink(folder + name), os.lstat(folder + name).st_mode
        except OSError:
            continue  # The process has just closed it.
        if target != own and target.startswith("pipe:") and mode & 0o400:
            return True
    return False


def _strings(path: str) -> list[str]:
    with open(path, "rb") as file:
        return [os.fsdecode(item) for item in file.read().split(b"\0")[:-1]] or [""]


def _ignore_signals() -> None:
    """Outlast the signals that a terminal or a scheduler sends to every process."""
    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2"):
        signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_IGN)


def _was_terminated() -> bool:
    """Return whether a scheduler has told every process to end.

    A trainer may then stop early and exit with 0, which must not pass for a result.
    """
    received = signal.sigtimedwait([signal.SIGTERM], 0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    try:  # A script's own `kill 0` comes from this session, and 0 from beyond a container.
        return bool(
            received and (not received.si_pid or os.getsid(received.si_pid) != os.getsid(0))
        )
    except ProcessLookupError:
        return False


def _run(options: str, *command: str) -> None:
    """Run a program, and end as it does. All that it has started dies with this process."""
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    ready, go = os.pipe()
    if not (child := os.fork()):
        os.close(go)
        try:
            if os.read(ready, 1):
                install_filter(all_threads=False)
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
                    signal.signal(number, signal.SIG_DFL)
                with open("/proc/self/environ", "rb") as file:  # Python may have set a locale.
                    variables = dict(v.split(b"=", 1) for v in file.read().split(b"\0") if v)
                os.execve(command[0], command, variables)
        except OSError as error:
            os.write(2, os.fsencode(f"{command[0]} could not be started: {error.strerror}\n"))
        os._exit(UNSUPERVISED)
    _ignore_signals()
    tracee.seize(child)
    with open(options) as settings:
        supervisor = Supervisor(child, [child], Log(json.load(settings)))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.write(go, b"1")
    code = os.waitstatus_to_exitcode(supervisor.serve())
    if (code := -signal.SIGKILL if _was_terminated() else code) < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _attach(pid: str, thread: str) -> None:
    """Supervise a running process, or one thread of it, from a process that is not its child."""
    if os.fork():
        os._exit(0)
    _ignore_signals()
    print(os.getpid(), flush=True)
    sys.stdin.readline()  # The process has now allowed this one to trace it.
    seized: list[int] = []
    tried: set[int] = set()
    while (
        new := {int(t) for t in ([thread] if thread else os.listdir(f"/proc/{pid}/task"))} - tried
    ):
        # The supervisor ends with the main thread, whose id is not the lowest once ids wrap.
        for other in sorted(new, key=lambda each: each != int(pid)):
            try:
                tracee.seize(other)
                seized.append(other)
            except OSError:
                # It has ended, or a thread that was seized a moment ago has started it.
                if not seized:
                    os._exit(UNSUPERVISED)
        tried |= new
    print("attached", flush=True)
    os.closerange(0, 3)
    os.chdir("/")
    Supervisor(seized[0], seized, None).serve()
    os._exit(0)


def main() -> None:
    """Do what the command line says: `run OPTIONS PROGRAM...` or `attach PID THREAD`."""
    mode, *arguments = sys.argv[2:]
    _run(*arguments) if mode == "run" else _attach(*arguments)
