"""Trying the login to every broker of a transport URL, where a service needs only one to work."""

from .brokers import Brokers, _cause, _describe, _quieten_libraries


class BrokerTrial(Brokers):
    """Connects as a service does, but once to each broker."""

    async def failures(self) -> dict[str, str]:
        """Return each broker that cannot be logged in to, without its password, and why."""
        _quieten_libraries()
        causes = {}
        for url in self._urls:
            try:
                connection, _ = await self._open(url)
            except Exception as error:
                causes[_describe(url)] = _cause(error)
            else:
                await connection.close()
        return causes
