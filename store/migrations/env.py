"""Alembic runs this file, inside the transaction that ``upgrade`` has begun."""

from alembic import context

if __name__ == "env_py":  # the name under which alembic loads it
    given = context.config.attributes
    context.configure(connection=given["connection"], version_table=given["table"])
    context.run_migrations()
