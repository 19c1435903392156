"""Has the kernel hand some system calls to the supervisor. See seccomp_unotify(2).

The filter is written out here, since libseccomp is missing from the bare machines that need it.
"""

import ctypes
import errno
import fcntl
import os
import struct
from typing import NamedTuple

_X86_64_CALLS = {
    "open": 2,
    "connect": 42,
    "sendto": 44,
    "bind": 49,
    "listen": 50,
    "link": 86,
    "unlink": 87,
    "prctl": 157,
    "openat": 257,
    "unlinkat": 263,
    "linkat": 265,
    "seccomp": 317,
    "io_uring_setup": 425,
}
_AARCH64_CALLS = {
    "unlinkat": 35,
    "linkat": 37,
    "openat": 56,
    "prctl": 167,
    "bind": 200,
    "listen": 201,
    "connect": 203,
    "sendto": 206,
    "seccomp": 277,
    "io_uring_setup": 425,
}
# For each processor: its number in the audit system, and the numbers of the calls.
_PROCESSORS = {"x86_64": (0xC000003E, _X86_64_CALLS), "aarch64": (0xC00000B7, _AARCH64_CALLS)}

# BPF's instructions.
_LOAD = 0x20
_JUMP_IF_EQUAL = 0x15
_JUMP_IF_ANY_BIT = 0x45
_RETURN = 0x06

# Offsets in struct seccomp_data.
_NUMBER = 0
_PROCESSOR = 4
_ARGUMENTS = 16

# What a filter can return.
_ALLOW = 0x7FFF0000
_HAND_OVER = 0x7FC00000
_FAIL_WITH = 0x00050000

# The operation of seccomp(2), and its flags.
_SET_MODE_FILTER = 1
_KEEP_SPECULATION = 4
_NEW_LISTENER = 8
_WAIT_KILLABLY = 32

# The listener's ioctl requests, and their flags.
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_DESCRIPTOR = 0x40182103
_CONTINUE = 1
_SEND_AS_RESULT = 2

# Operations of prctl(2).
_SET_DUMPABLE = 4
_SET_NO_NEW_PRIVS = 38

_CURRENT_FOLDER = -100
_LONGEST_PATH = 4096

libc = ctypes.CDLL(None, use_errno=True)
# The operation, how far to jump if true and if false, and the operand.
Instruction = tuple[int, int, int, int]


def last_error() -> OSError:
    """Return the error of the last call into the C library."""
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))


def _processor() -> tuple[int, dict[str, int]]:
    machine = os.uname().machine
    if machine not in _PROCESSORS:
        raise OSError(
            f"system calls can be filtered on x86_64 and aarch64 only, and this is {machine}"
        )
    return _PROCESSORS[machine]


def _always(action: int) -> list[Instruction]:
    return [(_RETURN, 0, 0, action)]


def _hand_over_if_set(argument: int, bits: int) -> list[Instruction]:
    """Hand a call over if an argument has any of these bits. BPF tests 32 of them at a time."""
    offset = _ARGUMENTS + 8 * argument
    return [
        (_LOAD, 0, 0, offset),
        (_JUMP_IF_ANY_BIT, 3, 0, bits & 0xFFFFFFFF),
        (_LOAD, 0, 0, offset + 4),
        (_JUMP_IF_ANY_BIT, 1, 0, bits >> 32),
        *_always(_ALLOW),
        *_always(_HAND_OVER),
    ]


def _actions(with_files: bool) -> dict[str, list[Instruction]]:
    """Return the filter's instructions for each call that isn't simply allowed."""
    actions = {name: _always(_HAND_OVER) for name in ("connect", "bind", "listen")}
    actions["sendto"] = _hand_over_if_set(4, 2**64 - 1)  # with an address
    actions["io_uring_setup"] = _always(_FAIL_WITH | errno.ENOSYS)  # its calls would pass unseen
    # The supervisor can't read the memory of a process that is not dumpable, so that request only
    # seems to work.
    actions["prctl"] = [
        (_LOAD, 0, 0, _ARGUMENTS),
        (_JUMP_IF_EQUAL, 0, 1, _SET_DUMPABLE),
        *_always(_FAIL_WITH | 0),
        *_always(_ALLOW),
    ]
    if with_files:
        # Listings, shared memory and terminals. Plain reading and writing never leave the kernel.
        flags = os.O_DIRECTORY | os.O_RDWR | os.O_NOFOLLOW
        actions["open"] = _hand_over_if_set(1, flags)
        actions["openat"] = _hand_over_if_set(2, flags)
        actions |= {name: _always(_HAND_OVER) for name in ("link", "linkat", "unlink", "unlinkat")}
    return actions


def install(with_files: bool) -> int:
    """Filter this process and all that it starts. Return the descriptor on which calls arrive."""
    processor, numbers = _processor()
    program = [
        (_LOAD, 0, 0, _PROCESSOR),
        (_JUMP_IF_EQUAL, 1, 0, processor),
        *_always(_ALLOW),
        (_LOAD, 0, 0, _NUMBER),
    ]
    for name, action in _actions(with_files).items():
        if name in numbers:
            program += [(_JUMP_IF_EQUAL, 0, len(action), numbers[name]), *action]
    program += _always(_ALLOW)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))

    if libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0):
        raise last_error()
    flags = _KEEP_SPECULATION | _NEW_LISTENER
    # From Linux 5.19, a call that is being answered can be kept from being interrupted by a signal.
    for tried_flags in (flags | _WAIT_KILLABLY, flags):
        listener = libc.syscall(numbers["seccomp"], _SET_MODE_FILTER, tried_flags, header)
        if listener >= 0:
            return int(listener)
    raise last_error()


class Call(NamedTuple):
    """A system call that waits for its answer."""

    listener: int
    id: int
    pid: int
    name: str
    arguments: tuple[int, ...]

    def memory(self, address: int, size: int) -> bytes:
        """Read from the caller's memory."""
        descriptor = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)

    def integer(self, index: int) -> int:
        """Return an argument as a C `int`."""
        return ctypes.c_int(self.arguments[index]).value

    def path(self, index: int) -> str:
        """Return a path argument in a form that the supervisor can open."""
        memory = self.memory(self.arguments[index], _LONGEST_PATH)
        name = os.fsdecode(memory.partition(b"\0")[0])
        if self.name.endswith("at") and self.integer(index - 1) != _CURRENT_FOLDER:
            return os.path.join(f"/proc/{self.pid}/fd/{self.integer(index - 1)}", name)
        return os.path.join(f"/proc/{self.pid}/cwd", name)

    def proceed(self) -> None:
        """Let the kernel carry the call out, with all its own checks."""
        fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self.id, 0, 0, _CONTINUE))

    def succeed(self) -> None:
        """Have the call return 0, without carrying it out."""
        fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self.id, 0, 0, 0))

    def fail(self, number: int) -> None:
        """Have the call fail with this errno."""
        fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", self.id, 0, -number, 0))

    def hand_over(self, descriptor: int, flags: int) -> None:
        """Answer an `open` with this descriptor, and close it here."""
        try:
            close_on_exec = flags & os.O_CLOEXEC
            request = struct.pack("QIIII", self.id, _SEND_AS_RESULT, descriptor, 0, close_on_exec)
            fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, request)
        finally:
            os.close(descriptor)


def receive(listener: int) -> Call:
    """Wait for the next call."""
    layout = "QIIiIQ6Q"
    answer = fcntl.ioctl(listener, _RECEIVE, bytes(struct.calcsize(layout)))
    identifier, pid, _, number, _, _, *arguments = struct.unpack(layout, answer)
    _, numbers = _processor()
    name = next(name for name in numbers if numbers[name] == number)
    return Call(listener, identifier, pid, name, tuple(arguments))
