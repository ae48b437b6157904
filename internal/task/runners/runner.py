"""Calls one Python function for maprun. The protocol is described in ../call.go."""

from __future__ import annotations

import contextvars
import functools
import gc
import importlib
import importlib.util
import inspect
import io
import json
import os
import pickle
import re
import sys
import time
import traceback
import types
from _thread import get_ident
from collections.abc import Awaitable, Callable, Iterator

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    import asyncio
    from typing import Any, NoReturn, TypedDict

    class Detail(TypedDict, total=False):
        context: dict[str, Any]
        size: int  # of the object, whose bytes follow the frame
        body: bytes
        file: str  # holds the object
        save: str  # where a large result goes

    Function = Callable[..., Any]
    Frame = tuple[int, list[Any], list[Detail], list[int]]

IN_MEMORY = 1 << 20
FLUSH_BYTES = 60 << 10  # the writeSize of ../stream.go
FLUSH_SECONDS = 0.002
NOT_PLAIN = -1
TURN_SECONDS = 0.5

# The function keeps the standard streams, which lead to the log.
requests = open(os.dup(0), "rb", 1 << 16)
replies = open(os.dup(1), "wb", 1 << 16)
nothing = os.open(os.devnull, os.O_RDWR)
os.dup2(nothing, 0)
os.dup2(2, 1)

running = 0  # the task of a process that takes them in turn
concurrent_task = contextvars.ContextVar("concurrent_task", default=0)
turn = 0
forked = False
main_thread = get_ident()


def leave_protocol() -> None:
    global forked
    forked = True
    os.dup2(nothing, requests.fileno())
    os.dup2(nothing, replies.fileno())


class Outputs(pickle.Pickler):
    """Gathers the outputs of consecutive tasks, if they are made of JSON's own types and tuples."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, 2)
        self.fast = True
        self.whole = 0, 0  # where the last whole output ends, and its task
        self.sent = 0

    def reducer_override(self, value: object) -> NoReturn:
        raise TypeError

    def send(self) -> None:
        (end, last), start = self.whole, self.sent
        if end > start:
            self.sent = end
            replies.write(b"%d~%d\n%s" % (last, end - start, self.file.getvalue()[start:end]))

    def send_and_clear(self) -> None:
        self.send()
        self.whole, self.sent = (0, 0), 0
        self.file.truncate(self.file.seek(0))


outputs = Outputs()


class TaskLog(io.RawIOBase):
    """Sends what is printed to the log of the task that prints it."""

    name = "<log>"

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, text: Any) -> int:
        task = concurrent_task.get() or running
        text = bytes(text)
        if task and not forked:
            replies.write(b"%d>%d\n%s" % (task, len(text), text))
            if b"\n" in text:  # print writes each of its arguments apart
                self.flush()
        else:
            os.write(2, text)
        return len(text)

    def flush(self) -> None:
        if forked:
            return
        if get_ident() == main_thread:  # which alone gathers them
            outputs.send()
        replies.flush()


class Digits(float):
    """A number with more digits than a float holds. They are kept if it is returned as it came."""

    text: str

    def __repr__(self) -> str:
        return self.text


def read_digits(text: str) -> Digits:
    global any_digits
    any_digits = True
    digits = Digits(text)
    digits.text = text
    return digits


any_digits = False


class FrameReader(pickle.Unpickler):
    def persistent_load(self, text: str) -> object:
        """Decodes a value that maprun has left as JSON."""
        return json.loads(text, parse_float=read_digits)


# json cannot write a given text as a number, so it goes in as a string with this mark.
MARK = os.urandom(12).hex()


class NotJSON(Exception):
    retryable = False


def is_a(value: object, module: str, *names: str) -> bool:
    """Is isinstance, for a module that may not have been imported."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


def plain(value: Any, at: str = "") -> Any:
    """Returns value as one that json can write."""
    if isinstance(value, Digits) or is_a(value, "decimal", "Decimal") and value.is_finite():
        return MARK + str(value)
    if value is None or isinstance(value, (str, int)) or isinstance(value, float) and abs(value) < float("inf"):
        return value
    if is_a(value, "collections.abc", "Mapping"):
        return {plain_key(key, at): plain(member, f"{at}[{key!r}]") for key, member in value.items()}
    if isinstance(value, (list, tuple, range, types.GeneratorType, map, filter, zip)):
        return [plain(element, f"{at}[{i}]") for i, element in enumerate(value)]
    if is_a(value, "datetime", "date", "time"):
        return value.isoformat() if value == value else None  # the NaT of pandas is a missing time
    if is_a(value, "uuid", "UUID") or isinstance(value, os.PathLike):
        return str(value)
    if is_a(value, "enum", "Enum"):
        return plain(value.value, at)
    if hasattr(type(value), "__dataclass_fields__"):
        return plain({field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}, at)
    if is_a(value, "numpy", "ndarray", "generic") and value.dtype.kind == "M":
        numpy = sys.modules["numpy"]
        return numpy.where(numpy.isnat(value), None, value.astype(str)).tolist()
    if hasattr(type(value), "tolist") and type(value.tolist()) is not type(value):
        return plain(value.tolist(), at)
    if hasattr(type(value), "model_dump"):
        return plain(value.model_dump(), at)
    found = f"{type(value).__name__} {value!r:.80}" + (f" at {at}" if at else "")
    advice = "; to store bytes, return them alone and give --save" if isinstance(value, (bytes, bytearray)) else ""
    raise NotJSON(f"the function returned {found}, which is not JSON{advice}")


def plain_key(key: object, at: str) -> object:
    name = plain(key, at)
    if isinstance(name, (list, dict)):
        raise NotJSON(f"the function returned the key {key!r:.80}, which is not JSON")
    return name.replace(MARK, "") if isinstance(name, str) else name


def encode_any(value: object) -> str:
    text = json.dumps(plain(value), separators=(",", ":"), ensure_ascii=False)
    return re.sub(f'"{MARK}([^"]*)"', r"\1", text) if MARK in text else text


def refuse(value: object) -> None:
    raise TypeError


def quick_encoder() -> Function:
    """Returns json's own encoder, which dumps would make anew for each value."""
    make = vars(json.encoder)["c_make_encoder"]
    if make is None:  # PyPy
        return lambda value, _: [encode_any(value)]
    encoder: Function = make(None, refuse, json.encoder.encode_basestring, None, ":", ",", False, False, False)
    return encoder


encode_quickly = quick_encoder()


def settled(value: object) -> object:
    """Runs the coroutine of an async function that is hidden behind an ordinary decorator."""
    if running and isinstance(value, types.CoroutineType):
        return own_loop().run_until_complete(value)
    return value


def succeed(task: int, value: object) -> None:
    if not any_digits:
        try:
            replies.write(f"{task}={''.join(encode_quickly(value, 0))}\n".encode())
            return
        except (TypeError, ValueError):
            pass
    replies.write(f"{task}={encode_any(settled(value))}\n".encode(errors="backslashreplace"))


def succeed_with(task: int, value: object, detail: Detail) -> None:
    if "save" not in detail or not isinstance(value, (bytes, bytearray, memoryview, str, io.BytesIO)):
        succeed(task, value)
        return
    body = (
        value.encode()
        if isinstance(value, str)
        else value.getvalue()
        if isinstance(value, io.BytesIO)
        else bytes(value)
    )
    if len(body) <= IN_MEMORY:
        replies.write(b"%d#%d\n%s" % (task, len(body), body))
        return
    with open(detail["save"], "wb") as file:
        file.write(body)
    succeed(task, None)


def describe(error: BaseException) -> dict[str, object]:
    payload: dict[str, object] = {"errorType": type(error).__name__, "errorMessage": str(error)}
    for name, attribute in ("retryable", "retryable"), ("retryAfter", "retry_after"), ("retryAfter", "retryAfter"):
        advice = getattr(error, attribute, None)
        if isinstance(advice, (int, str)) or isinstance(advice, float) and abs(advice) < float("inf"):
            payload[name] = advice
    return payload


def print_traceback(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and (frames.tb_frame.f_globals is globals() or "importlib" in frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    TaskLog().write("".join(traceback.format_exception(type(error), error, frames)).encode(errors="backslashreplace"))


def fail(task: int, error: BaseException) -> None:
    if not isinstance(error, NotJSON):
        print_traceback(error)
    replies.write(f"{task}!{json.dumps(describe(error))}\n".encode())


class Context(types.SimpleNamespace):
    """What a Lambda handler gets as its second argument."""

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self.deadline - time.time()) * 1000))


def arguments(item: object, detail: Detail) -> list[object]:
    argument = detail.get("body", item)
    if "file" in detail:
        with open(detail["file"], "rb") as file:
            argument = file.read()
    if "context" not in detail:
        return [argument]
    given = detail["context"]
    context = Context(**{re.sub("[A-Z]+", r"_\g<0>", name).lower(): value for name, value in given.items()})
    context.item = item
    context.deadline = time.time() + given["timeout"]
    context.identity = types.SimpleNamespace(cognito_identity_id=None, cognito_identity_pool_id=None)
    context.client_context = types.SimpleNamespace(
        custom={"key": given["key"], "attempt": str(given["attempt"])}, env=None, client=None
    )
    return [argument, context]


def frames() -> Iterator[Frame]:
    for header in requests:
        sent_in, first, size, body_size = map(int, header.split())
        text, bodies = requests.read(size), io.BytesIO(requests.read(body_size))
        if sent_in == turn:
            items, details, cancels = FrameReader(io.BytesIO(text)).load()
            for detail in details:
                if "size" in detail:
                    detail["body"] = bodies.read(detail["size"])
            yield first, items, details, cancels


def serve_in_turn(function: Function) -> None:
    global running, turn
    clock, dump, tell = time.monotonic, outputs.dump, outputs.file.tell
    size = 0
    turn_ends = clock() + TURN_SECONDS
    for first, items, details, _ in frames():
        flush_at = clock() + FLUSH_SECONDS
        for running, item in enumerate(items, first):
            try:
                if details:
                    detail = details[running - first]
                    succeed_with(running, settled(function(*arguments(item, detail))), detail)
                else:
                    value = function(item)
                    try:
                        dump(value)
                        size = tell()
                        outputs.whole = size, running
                    except Exception:
                        size = NOT_PLAIN
                    if size == NOT_PLAIN:  # outside the handler, since this can run the user's generators
                        outputs.send_and_clear()
                        succeed(running, value)
            except BaseException as error:
                outputs.send_and_clear()
                fail(running, error)
            value = None  # or it would be held while the next is made
            if clock() > flush_at or size > FLUSH_BYTES:
                outputs.send_and_clear()
                if clock() > turn_ends:
                    # What is lined up goes back, in case the function has become slow or the run is stopping.
                    replies.write(b"0<\n")
                    turn += 1
                    turn_ends = clock() + TURN_SECONDS
                    break
                replies.flush()
                flush_at = clock() + FLUSH_SECONDS
        running = 0
        outputs.send_and_clear()
        replies.flush()


@functools.lru_cache(maxsize=None)
def own_loop() -> asyncio.AbstractEventLoop:
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


def serve_on_threads(function: Function, threads: int) -> None:
    from concurrent.futures import ThreadPoolExecutor

    def run(task: int, item: object, detail: Detail) -> None:
        concurrent_task.set(task)
        try:
            succeed_with(task, function(*arguments(item, detail)), detail)
        except BaseException as error:
            fail(task, error)
        replies.flush()

    with ThreadPoolExecutor(threads) as pool:
        for first, items, details, cancels in frames():
            for i, item in enumerate(items):
                pool.submit(run, first + i, item, details[i] if details else {})
            replies.write(b"".join(b"%d?\n" % task for task in cancels))
            replies.flush()


def serve_async(function: Function) -> None:
    import threading

    loop = own_loop()
    live: dict[int, asyncio.Task[None]] = {}
    flush_due = False

    def flush() -> None:
        nonlocal flush_due
        flush_due = False
        replies.flush()

    async def run(task: int, item: object, detail: Detail) -> None:
        nonlocal flush_due
        concurrent_task.set(task)
        try:
            succeed_with(task, await function(*arguments(item, detail)), detail)
        except BaseException as error:
            fail(task, error)
        del live[task]
        if not flush_due:
            flush_due = True
            loop.call_soon(flush)

    def cancel(task: int) -> None:
        if task in live:
            live[task].cancel()
            replies.write(b"%d?\n" % task)
            replies.flush()

    def begin(first: int, items: list[Any], details: list[Detail], cancels: list[int]) -> None:
        for i, item in enumerate(items):
            live[first + i] = loop.create_task(run(first + i, item, details[i] if details else {}))
        for task in cancels:
            loop.call_soon(cancel, task)  # after it has begun, or it would never answer

    def read() -> None:
        for frame in frames():
            loop.call_soon_threadsafe(begin, *frame)
        loop.call_soon_threadsafe(loop.stop)

    threading.Thread(target=read, daemon=True).start()
    loop.run_forever()


def import_file(path: str) -> types.ModuleType:
    folder, name = os.path.split(os.path.splitext(path)[0])
    sys.path[:0] = [folder, os.getcwd()]
    while os.path.exists(os.path.join(folder, "__init__.py")):  # so that relative imports work
        folder, package = os.path.split(folder)
        name = f"{package}.{name}"
    sys.path.append(folder)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


class Unfit(Exception):
    """The file was imported, and has nothing that can be called as asked."""


def find(module: types.ModuleType, name: str) -> Function:
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if callable(found):
        function: Function = found
        return function
    own = [
        name
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__
    ]
    raise Unfit(f"it has no function {name}; it defines {', '.join(own) or 'none'}")


def takes_context(function: Function) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # some that are written in C have none
        return False
    given = [p for p in signature.parameters.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    wanted = len(given) > 1 and (given[1].default is given[1].empty or given[1].name in ("context", "ctx"))
    try:
        signature.bind(*[None] * (2 if wanted else 1))
    except TypeError:
        raise Unfit(f"its function takes {signature}; it must take the item, or the item and a context") from None
    return wanted


def by_item(results: Any) -> object:
    """Makes each exception in a batch's outputs the error of its own item."""
    if isinstance(results, (types.GeneratorType, map)):
        results = list(results)
    if not isinstance(results, (list, tuple)):
        return results
    if not any(issubclass(kind, BaseException) for kind in set(map(type, results))):
        return results
    for output in results:
        if isinstance(output, BaseException) and output.__traceback__:
            print_traceback(output)
    return [describe(output) if isinstance(output, BaseException) else output for output in results]


def batched(function: Function) -> Function:
    async def awaited(results: Awaitable[object]) -> object:
        return by_item(await results)

    def call(*arguments: object) -> object:
        results = function(*arguments)
        return awaited(results) if inspect.isawaitable(results) else by_item(results)

    return call


def main(path: str, name: str, threads: int, batch: bool) -> None:
    sys.argv = [path]
    sys.stdout = sys.stderr = io.TextIOWrapper(TaskLog(), "utf-8", "backslashreplace", write_through=True)
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=leave_protocol)
    try:
        function = find(import_file(path), name)
        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        hello = {"async": is_async, "context": takes_context(function)}
    except BaseException as error:
        if not isinstance(error, Unfit):
            print_traceback(error)
        replies.write(f"\n0!{json.dumps(str(error) if isinstance(error, Unfit) else '')}\n".encode())
        replies.flush()
        return
    replies.write(f"\n0={json.dumps(hello)}\n".encode())
    replies.flush()

    # Thousands of items are alive at once, and looking through them for cycles is time lost.
    gc.freeze()
    gc.set_threshold(20_000)
    if batch:
        function = batched(function)
    if is_async:
        serve_async(function)
    elif threads:
        serve_on_threads(function, threads)
    else:
        serve_in_turn(function)


main(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4] == "batch")
