import asyncio, dataclasses, enum, os, time
from array import array
from datetime import date, datetime
from decimal import Decimal
from sys import exit


class Refused(Exception):
    retryable = False


class Busy(Exception):
    retry_after = 0.01


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: object
    y: object


def obey(order):
    verb, _, rest = order.partition(" ")
    if verb == "print":
        print(rest)
        return rest
    if verb == "refuse":
        raise Refused("no thanks")
    if verb == "throttle":
        if os.path.exists("throttled"):
            return "second try"
        open("throttled", "w").close()
        raise Busy()
    if verb == "child":
        os.system("echo from a child")
    if verb == "note":
        with open("notes", "a") as notes:
            notes.write(rest)
    if verb == "crash":
        os._exit(9)
    if verb in ("block", "nap"):
        time.sleep(3600 if verb == "block" else 0.05)
    if verb == "pid":
        return os.getpid()


async def obey_async(order):
    await asyncio.sleep(3600 if order == "wait" else 0.002)
    return obey(order)


def echo(value):
    return value


reused = {"items": [None]}


def reuse(item):
    reused["items"][0] = item
    return reused


def evaluate(code, unused=None):
    return eval(code)


def handler(event, context):
    return [event, context.function_name, context.client_context.custom["key"], 3_500_000 < context.get_remaining_time_in_millis() <= 3_600_000]


def stage(event, context):
    with open("/tmp/maprun-staged-item", "w") as file:
        file.write(str(event))
    time.sleep(0.02)
    with open("/tmp/maprun-staged-item") as file:
        return int(file.read())
