"""Reads and changes the registers and memory of a stopped thread."""

import ctypes
import os
import struct

from .syscalls import IS_ARM, libc

CONTINUE, UNTIL_RETURN, LISTEN = 7, 24, 0x4208
_EVENT_MESSAGE, _GET_REGISTERS, _SET_REGISTERS, _SEIZE = 0x4201, 0x4204, 0x4205, 0x4206
_OPTIONS = 0x10009F
"""Follow forks, threads and `exec`, stop at the filter, and kill all when the supervisor ends."""

ARGUMENTS = (0, 1, 2, 3) if IS_ARM else (14, 13, 12, 7)
NUMBER, RESULT, STACK = (8, 0, 31) if IS_ARM else (15, 10, 19)
_PAGE, _WORD = 4096, 8

ptrace = libc.ptrace
ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
registers = (ctypes.c_uint64 * (34 if IS_ARM else 27))()
"""Those of the thread that `load` was last called for."""
_registers = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
_page = ctypes.create_string_buffer(_PAGE + 1)
_local, _remote = (ctypes.c_size_t * 2)(ctypes.addressof(_page), 0), (ctypes.c_size_t * 2)()
_read = libc.process_vm_readv


def seize(thread: int) -> None:
    """Attach to a running thread, or raise `OSError`."""
    if ptrace(_SEIZE, thread, 0, _OPTIONS):
        raise OSError(ctypes.get_errno(), "ptrace is not allowed")


def event_message(thread: int) -> int:
    """Return the id of the thread that the present event is about."""
    message = ctypes.c_ulong()
    ptrace(_EVENT_MESSAGE, thread, 0, ctypes.byref(message))
    return message.value


def load(thread: int) -> bool:
    """Fill `registers`. Return False if the thread has just been killed."""
    return not ptrace(_GET_REGISTERS, thread, 1, _registers)


def set_register(thread: int, index: int, value: int) -> None:
    """Change one of the loaded registers."""
    registers[index] = value
    ptrace(_SET_REGISTERS, thread, 1, _registers)


def text(thread: int, address: int) -> bytes:
    """Return the C string at an address, or raise `OSError`."""
    # A read that crosses into an unmapped page would fail as a whole.
    size = _PAGE - address % _PAGE
    _local[1] = _remote[1] = size = size if size < 512 else 512
    _remote[0] = address
    if _read(thread, _local, 1, _remote, 1, 0) != size:
        raise OSError(ctypes.get_errno(), "the memory can't be read")
    _page[size] = b"\0"
    found = _page.value
    return found if len(found) < size else found + text(thread, address + size)


def read(thread: int, address: int, size: int) -> bytes:
    """Return bytes of a thread's memory."""
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def write(thread: int, address: int, data: bytes) -> None:
    """Change a thread's memory."""
    with open(f"/proc/{thread}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, address)


def set_variables(process: int, variables: dict[bytes, bytes]) -> None:
    """Change the environment of a program that has been loaded, but has not yet begun.

    The stack then holds the count of arguments, their addresses, those of the variables, and the
    auxiliary vector. That table is moved down to make room for the new strings.
    """
    load(process)
    top = registers[STACK]
    with open(f"/proc/{process}/auxv", "rb") as file:
        auxiliary = file.read()
    data = read(process, top, 1 << 20)  # It ends with the stack.
    words = list(struct.unpack_from(f"{len(data) // _WORD}Q", data))
    first = words[0] + 2
    old = words[first : words.index(0, first)]
    kept = [place for place in old if text(process, place).partition(b"=")[0] not in variables]
    strings = [name + b"=" + value + b"\0" for name, value in variables.items()]
    start = top - sum(map(len, strings))
    added = [start + sum(map(len, strings[:index])) for index in range(len(strings))]
    table = [*words[:first], *kept, *added, 0]
    block = struct.pack(f"{len(table)}Q", *table) + auxiliary
    bottom = (start - len(block)) & ~15
    write(process, bottom, block.ljust(start - bottom, b"\0") + b"".join(strings))
    set_register(process, STACK, bottom)
