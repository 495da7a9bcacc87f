"""Alembic's entry point. The registry hands it a connection whose transaction is open."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
