"""Real threads that take turns by a seeded choice, so that an interleaving can be had again."""

import contextvars
import random
import threading

_local = threading.local()


def take_turns(seed, work, count):
    """Stands in for `side_by_side`."""
    chance, raised = random.Random(seed), []
    turns = [threading.Semaphore(0) for _ in range(count)]
    running, finished = list(turns), threading.Semaphore(0)

    def switch(own):
        chance.choice(running).release()
        own.acquire()

    def body(own):
        own.acquire()
        _local.switch = lambda: switch(own)
        try:
            work()
        except BaseException as error:  # noqa: BLE001 - raised again below
            raised.append(error)
        running.remove(own)
        (chance.choice(running) if running else finished).release()

    if count <= 1:
        return work()
    for turn in turns:
        threading.Thread(target=contextvars.copy_context().run, args=[body, turn], daemon=True).start()
    chance.choice(running).release()
    finished.acquire()
    if raised:
        raise raised[0]
    return None


def let_another_run():
    getattr(_local, "switch", lambda: None)()
