"""Each column says what a purge does to it. test_purge.py checks that with a planted secret."""

from sessiond.store import tables
from sessiond.store.purge import residue
from sessiond.store.tables import OnPurge
from tests.support.columns import COLUMNS, declared


def test_every_text_json_or_binary_column_says_what_a_purge_does_to_it():
    silent = sorted(COLUMNS.keys() - declared(*OnPurge))
    assert not silent, f"Give {', '.join(silent)} an `info=` in store/tables.py: see `OnPurge`."


def test_the_search_for_leftovers_reads_the_columns_that_may_hold_user_text():
    every_table = tables.metadata.sorted_tables
    searched = {str(column) for table in every_table for column in residue.searched_columns(table)}
    assert declared(OnPurge.MASKED, OnPurge.DROPPED, OnPurge.REPORTED) - searched == {
        "memory_vectors.vector",
        "message_vectors.vector",
    }
