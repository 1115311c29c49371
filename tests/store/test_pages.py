"""Pages that are bounded in bytes."""

import sqlalchemy as sa

from sessiond.protocol.paging import PageSize
from sessiond.store import pages


def test_a_row_that_comes_between_the_two_reads_does_not_split_a_short_list():
    table, late = sa.table("t", sa.column("text")), ["c"]
    with sa.create_engine("sqlite://").connect() as connection:
        connection.exec_driver_sql("CREATE TABLE t AS SELECT 'a' AS text UNION SELECT 'b'")

        @sa.event.listens_for(connection, "before_cursor_execute")
        def add_a_row(connection, cursor, statement, *rest):
            if late and "length" not in statement:
                cursor.execute("INSERT INTO t VALUES (?)", [late.pop()])

        def read(size):
            rows, has_more = pages.read(
                connection, table.select(), pages.size_of(table.c.text), size
            )
            return [text for (text,) in rows], has_more

        assert read(PageSize(10, 100)) == (["a", "b", "c"], False)
        assert read(PageSize(10, 2)) == read(PageSize(2, 100)) == (["a", "b"], True)
