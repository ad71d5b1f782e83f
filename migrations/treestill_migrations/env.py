"""Runs revisions on the connection that the service hands over, inside its lock and its transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
