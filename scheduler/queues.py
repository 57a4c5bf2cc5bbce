"""The order in which requests join the rounds: projects take turns."""

from collections import OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class ProjectQueues(Generic[T]):
    """A queue for each project. ``pop`` takes from each of them in turn."""

    def __init__(self) -> None:
        self._queues: OrderedDict[str, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def count(self, project: str) -> int:
        return len(self._queues.get(project, ()))

    def append(self, project: str, item: T) -> None:
        self._queue(project).append(item)

    def prepend(self, project: str, item: T) -> None:
        """Put an item first in its project's queue. The project keeps its place in the turns."""
        self._queue(project).appendleft(item)

    def put_back(self, project: str, item: T) -> None:
        """Undo a ``pop``, so that this item is the next to be taken."""
        self.prepend(project, item)
        self._queues.move_to_end(project, last=False)

    def put_last(self, project: str) -> None:
        """Give every other project a turn before this one's next."""
        if project in self._queues:
            self._queues.move_to_end(project)

    def pop(self) -> T:
        project, queue = self._queues.popitem(last=False)
        item = queue.popleft()
        if queue:
            self._queues[project] = queue
        return item

    def _queue(self, project: str) -> deque[T]:
        if (queue := self._queues.get(project)) is None:
            queue = self._queues[project] = deque()
        return queue
