"""The empty tables of Nova and Placement. Migrating takes long, so each kind is migrated once."""

from kilonova.testing.server import HOST, USER, run


class Schemas:
    """Keeps a dump of each kind of database, in a folder that outlasts the tests of one release."""

    def __init__(self, mariadb, folder):
        self._mariadb, self._folder = mariadb, folder
        folder.mkdir(parents=True, exist_ok=True)

    def create(self, kind, url, migrate):
        """Fill a database by calling ``migrate``, or with what that made for its kind before."""
        mariadb, dump = self._mariadb, self._folder / f"{kind}.sql"
        if dump.exists():
            mariadb.query(f"source {dump}", url)
            return
        migrate()
        login = ["--no-defaults", f"--host={HOST}", f"--port={mariadb.port}", f"--user={USER}"]
        name = url.rpartition("/")[2]
        dump.write_text(run(["mariadb-dump", *login, name], env={"MYSQL_PWD": mariadb.password}))
